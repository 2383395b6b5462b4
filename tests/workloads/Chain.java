import java.lang.management.ManagementFactory;

/** top > middle > tiny. It runs for args[0] seconds. */
public class Chain {
    static int tiny(int value) {
        return value * 31 % 97;
    }

    static int middle(int laps) {
        int total = 0;
        for (int lap = 0; lap < laps; lap++) total += tiny(lap ^ total);
        return total;
    }

    static int top(double seconds) {
        var threads = ManagementFactory.getThreadMXBean();
        long end = threads.getCurrentThreadCpuTime() + (long) (seconds * 1e9);
        int total = 0;
        while (threads.getCurrentThreadCpuTime() < end) total += middle(100000);
        return total;
    }

    public static void main(String[] args) throws Exception {
        Thread busy = new Thread(() -> top(Double.parseDouble(args[0])), "busy");
        top(0.3);
        System.out.println("ready");
        System.in.read();
        busy.start();
        busy.join();
        System.out.println("{}");
    }
}
