<?php
// Known chains of calls. Call run() with the seconds for each shape, and the shapes.
namespace Shop;

function stir(int $lap): int
{
    return $lap * 3 + ($lap >> 2);
}

function spin(int $laps): int
{
    $total = 0;
    for ($lap = 0; $lap < $laps; $lap++) $total = ($total + stir($lap)) & 0xffff;
    return $total;
}

class Parcel
{
    public static function weigh(int $item): int
    {
        return spin(5000) + $item;
    }

    public function größe(array $items): array
    {
        usort($items, fn ($left, $right) => self::weigh($left) - $right);
        return $items;
    }
}

function callback()
{
    return (new Parcel())->größe([3, 1, 2]);
}

function produce()
{
    for ($i = 0; $i < 5; $i++) yield spin(5000);
}

function generator()
{
    foreach (produce() as $value);
}

function in_fibre()
{
    spin(50000);
    \Fiber::suspend();
}

function fibre()
{
    (new \Fiber(in_fibre(...)))->start();
}

function descend(int $depth): int
{
    return $depth ? descend($depth - 1) + 1 : spin(100000);
}

function deep()
{
    descend(150);
}

function pattern()
{
    static $text = null;
    $text ??= str_repeat('some words, and 12 more ', 2000);
    preg_replace_callback('/(\w+) and (\d+)|\w+x\d/', fn ($found) => spin(10), $text);
    preg_match_all('/\b(\w+)\s+\1\b/', $text);
}

// Each generation has the code of the last under other names, and often its addresses.
function churn()
{
    static $generation = 1000;
    $n = $generation++;
    $outer = eval("namespace Shop; return new class {
        function outer_$n() { return array_map(\$this->inner_$n(...), [1, 2, 3]); }
        function inner_$n(\$item) { \$cycle = [\$this]; \$cycle[] = &\$cycle; return spin(300); }
    };");
    for ($i = 0; $i < 100; $i++) $outer->{"outer_$n"}();
    gc_collect_cycles();
}

function run(float $seconds, array $shapes)
{
    foreach ($shapes as $shape) {
        $work = "Shop\\$shape";
        // A busy machine may give it little of any one stretch of time.
        for ($end = cpu_seconds() + $seconds; ($left = $end - cpu_seconds()) > 0;) {
            for ($until = microtime(true) + $left; microtime(true) < $until;) $work();
        }
    }
}

function cpu_seconds(): float
{
    $used = getrusage();
    $whole = $used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec'];
    return $whole + ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) / 1e6;
}
