import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/**
 * Virtual threads that yield, and then work far below their handlers. Checkouts take three times as
 * long as searches. Each leaf belongs to one handler, so a caller that is another's shows.
 * args: seconds, and the laps of a search.
 */
public class Virtual {
    static final Object LOCK = new Object();
    static volatile long sink;
    static volatile Object garbage;
    static int laps;

    static long spin(int count) {
        long state = 1;
        for (int lap = 0; lap < count; lap++) state = state * 6364136223846793005L + lap ^ state >>> 7;
        return state;
    }

    static void checkout() {
        sink = spin(3 * laps);
    }

    static void search() {
        sink = spin(laps);
    }

    /** So many arguments that some are on the stack, between its frame and its caller's. */
    static void work(boolean isCheckout, long a, long b, long c, long d, long e, long f, long g) {
        synchronized (LOCK) {
            garbage = new byte[4096];
        }
        Thread.yield();
        if (isCheckout) checkout();
        else search();
        sink += a + b + c + d + e + f + g;
    }

    /** It yields on the way down too, so that its callers come to lie in several chunks. */
    static void descend(boolean isCheckout, int depth) {
        if (depth % 8 == 0) Thread.yield();
        if (depth > 1) descend(isCheckout, depth - 1);
        else work(isCheckout, 1, 2, 3, 4, 5, 6, sink);
        sink++;
    }

    static void handleCheckout() {
        descend(true, 30);
    }

    static void handleSearch() {
        descend(false, 20);
    }

    static void serve(ExecutorService threads, double seconds) throws Exception {
        long end = System.nanoTime() + (long) (seconds * 1e9);
        while (System.nanoTime() < end) {
            Future<?> checkout = threads.submit(Virtual::handleCheckout);
            threads.submit(Virtual::handleSearch).get();
            checkout.get();
        }
    }

    public static void main(String[] args) throws Exception {
        // By reflection, since all the workloads are compiled for Java 8.
        ExecutorService threads =
                (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        serve(threads, 0.5);
        laps = Integer.parseInt(args[1]);
        serve(threads, 0.3);
        System.out.println("ready");
        System.in.read();
        serve(threads, Double.parseDouble(args[0]));
        System.out.println("{}");
        while (System.in.read() >= 0) {}
    }
}
