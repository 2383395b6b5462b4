/** outer > inlined > sort, which is native > qsort_r > compare > weigh. args: library, seconds. */
public class Sorting {
    static final int LAPS = 20000;
    static int total;

    static native void sort(int count);

    static int weigh(int value) {
        for (int lap = 0; lap < LAPS; lap++) value = value * 31 % 1009;
        return value;
    }

    static int compare(int left, int right) {
        return weigh(left) - weigh(right);
    }

    static void inlined(int count) {
        sort(count); // the call of sort
    }

    static void outer(int count, String[] unused) {
        inlined(count); // the call of inlined
        total++;
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        // With nothing to sort, so that these are compiled too.
        for (int lap = 0; lap < 30000; lap++) outer(0, args);
        Workload.run(() -> outer(16, args), Double.parseDouble(args[1]));
    }
}
