# Threads with known chains of calls. Its arguments are the seconds for each shape, and the shapes.
module Tools
  def self.spin(laps)
    total = 0
    lap = 0
    while lap < laps
      total = (total + stir(lap)) & 0xffff
      lap += 1
    end
    total
  end

  def self.stir(lap)
    lap * 3 + (lap >> 2)
  end
end

module Weighing
  def weigh(item)
    Tools.spin(20_000) + item
  end
end

Parcel = Struct.new(:items) do
  include Weighing

  def größe
    items.sort_by { |item| weigh(item) }
  end
end

class Shapes
  def callback
    Parcel.new([3, 1, 2]).größe
  end

  def produce(yielder)
    loop { yielder << Tools.spin(20_000) }
  end

  def fibre
    @numbers ||= Enumerator.new { |yielder| produce(yielder) }
    @numbers.next
  end

  def descend(depth)
    depth.zero? ? Tools.spin(50_000) : descend(depth - 1)
  end

  def deep
    descend(150)
  end

  # Each generation has the code of the last under other names, and often its addresses.
  def churn
    n = @generation = (@generation || 999) + 1
    Object.class_eval(<<~RUBY, "generation_#{n}.rb")
      class Kind_#{n}
        def outer_#{n} = [1, 2, 3].sort_by { |item| inner_#{n}(item) }
        def inner_#{n}(item) = Tools.spin(300) + item
      end
    RUBY
    object = Object.const_get("Kind_#{n}").new
    100.times { object.send("outer_#{n}") }
    Object.send(:remove_const, "Kind_#{n}")
    GC.start if (n % 4).zero?
    GC.compact if (n % 32).zero?
  end

  def repeat(shape, seconds)
    stop = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + seconds
    send(shape) while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < stop
  end

  def rest
    [1].sort_by { $stdin.gets.to_i }
  end
end

$stdout.sync = true
seconds = Float(ARGV.shift)
go = Queue.new
threads = ARGV.map do |shape|
  thread = Thread.new { Shapes.new.repeat(shape, seconds) if go.pop }
  thread.name = "worker-of-the-#{shape}-shape"
  thread
end
Thread.new { Shapes.new.descend(3).then { sleep } }.name = 'a sleeper with a long name'
puts 'ready'
$stdin.gets
threads.each { go << true }
threads.each(&:join)
puts '{}'
Shapes.new.rest
