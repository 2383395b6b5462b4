# Counts and sorts words for ever. To a profiler, perl is a native program with no frame pointers.
use strict;

my $text = join ' ', map { sprintf '%x', $_ * $_ % 7919 } 1 .. 5000;
while (1) {
    my %count;
    $count{ lc $1 }++ while $text =~ /(\w+)/g;
    my @ranked = sort { $count{$b} <=> $count{$a} or $a cmp $b } keys %count;
    my $report = join "\n", map { sprintf '%-8s %5.1f', $_, $count{$_} / 50 } @ranked;
    $report =~ s/([a-f]+)/\U$1/g;
    eval(q{sub { my $sum = 0; $sum += length for split /\n/, shift; $sum }})->($report);
}
