/** Hot code that C2 inlines. args: "loop" or "straight", seconds. */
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

    // A timer sees a slow instruction at the one after it, so a division is not the last.
    static long divide(long value) {
        return ((value | 1L << 62) / divisor * 31 | 1L << 61) / (divisor + 2) * 77 ^ 5;
    }

    static long divideAll(long value) {
        for (int i = 0; i < 20000; i++) value = divide(value) + i;
        return value;
    }

    public static void main(String[] args) throws Exception {
        Runnable loop = () -> sink = hashAll(50), straight = () -> sink = divideAll(sink);
        for (int lap = 0; lap < 20000; lap++) sink = hashAll(1);
        Workload.run(args[0].equals("loop") ? loop : straight, Double.parseDouble(args[1]));
    }
}
