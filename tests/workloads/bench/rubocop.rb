# Has RuboCop check parts of Ruby's own library. Usage: rubocop.rb SECONDS [FILE FOR STACKPROF]
require 'json'
require 'rubocop'
require 'stackprof'

def check(seconds)
  files = Dir["#{RbConfig::CONFIG['rubylibdir']}/{net,uri,irb}/*.rb"].sort.cycle
  finish = Time.now + seconds
  options = %w[--cache false --no-parallel --format quiet --out /dev/null]
  RuboCop::CLI.new.run([*options, *Array.new(5) { files.next }]) while Time.now < finish
end

$stdout.sync = true
check(2)
puts 'ready'
$stdin.gets if ARGV[1]
StackProf.start(mode: :cpu, interval: 5000) if ARGV[1]
check(ARGV[0].to_f)
StackProf.stop
File.write(ARGV[1], JSON.generate(StackProf.results[:frames].values))
puts '{}'
$stdin.gets
