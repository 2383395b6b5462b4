using System;
using System.Diagnostics;
using System.Globalization;
using System.Runtime.CompilerServices;

// Top > Middle > Tiny.
static class Chain
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Tiny(int value) => value * 31 % 97;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Middle(int laps)
    {
        int total = 0;
        for (int lap = 0; lap < laps; lap++) total += Tiny(lap ^ total);
        return total;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Top(double seconds)
    {
        int total = 0;
        for (var watch = Stopwatch.StartNew(); watch.Elapsed.TotalSeconds < seconds;)
            total += Middle(100000);
        return total;
    }

    static void Main(string[] args)
    {
        Console.WriteLine("ready");
        Console.ReadLine();
        Top(double.Parse(args[0], CultureInfo.InvariantCulture));
        Console.WriteLine("{}");
    }
}
