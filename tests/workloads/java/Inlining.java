/** Hot code that C2 inlines. args: "loop", "straight" or "divisions", seconds. */
public class Inlining {
    static volatile long sink;
    static long divisor = 7;

    static int hash(int seed) {
        for (int i = 0; i < 5000; i++) seed = (seed ^ i) * 33 + (seed >>> 5);
        return seed;
    }

    static int hashAll(int count) {
        int sum = 0;
        for (int i = 0; i < count; i++) sum += hash(i) & 0xff;
        return sum;
    }

    // Many short instructions, so it does not matter at which one a timer sees another.
    static long stir(long value) {
        value = (value ^ value >>> 31) * 0x9e3779b97f4a7c15L;
        value = (value ^ value >>> 29) * 0xbf58476d1ce4e5b9L;
        value = (value ^ value >>> 27) * 0x94d049bb133111ebL;
        value = (value ^ value >>> 33) * 0xff51afd7ed558ccdL;
        value = (value ^ value >>> 30) * 0xc4ceb9fe1a85ec53L;
        value = (value ^ value >>> 28) * 0xd6e8feb86659fd93L;
        return value ^ value >>> 32;
    }

    static long stirAll(long value) {
        for (int i = 0; i < 20000; i++) value = stir(value + 1);
        return value;
    }

    // A timer sees a slow instruction at the one after it, so a division is not the last.
    static long divide(long value) {
        return ((value | 1L << 62) / divisor * 31 | 1L << 61) / (divisor + 2) * 77 ^ 5;
    }

    static long divideAll(long value) {
        for (int i = 0; i < 20000; i++) value = divide(value) + i;
        return value;
    }

    public static void main(String[] args) throws Exception {
        Runnable work = () -> sink = divideAll(sink);
        if (args[0].equals("loop")) work = () -> sink = hashAll(50);
        if (args[0].equals("straight")) work = () -> sink = stirAll(sink);
        for (int lap = 0; lap < 20000; lap++) sink = hashAll(1);
        Workload.run(work, Double.parseDouble(args[1]));
    }
}
