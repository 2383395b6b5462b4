/**
 * A pool of ten busy threads among many others, which wake now and then.
 * Usage: Crowd THREADS. However many the others are, together they do the same work.
 */
public class Crowd {
    static final int POOL = 10;
    static volatile long sink;

    static void start(String name, long firstPause, long pause) {
        new Thread(() -> {
            try {
                for (Thread.sleep(firstPause); ; Thread.sleep(pause)) {
                    long value = sink;
                    for (int i = 0; i < 1_000_000; i++) value = value * 31 + i ^ value >>> 7;
                    sink = value;
                }
            } catch (InterruptedException ignored) {}
        }, name).start();
    }

    public static void main(String[] arguments) {
        int others = Integer.parseInt(arguments[0]) - POOL;
        for (int i = 0; i < POOL; i++) start("kafka-consumer-orders-" + i, i, 20);
        for (int i = 0; i < others; i++) start("kafka-consumer-payments-" + i, 2L * i, 2L * others);
        System.out.println("ready");
    }
}
