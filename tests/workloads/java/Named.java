import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Threads whose names share their first 15 bytes, each running a method of its own.
 * Usage: Named steady|brief|renamed|deadlock SECONDS. It prints the CPU time that "orders" used.
 */
public class Named {
    static final String ORDERS = "kafka-consumer-orders-", PAYMENTS = "kafka-consumer-payments-";
    static final AtomicLong usedByOrders = new AtomicLong();
    static volatile long sink;
    static volatile Runnable step = Named::unsettled;
    static volatile Object garbage;

    static void spin() {
        long value = sink;
        for (int i = 0; i < 100_000; i++) value = value * 31 + i ^ value >>> 7;
        sink = value;
        // So that the collector has work, and moves the threads' objects and names.
        garbage = new String(new char[2000]);
    }

    static void orders() { spin(); }
    static void payments() { spin(); }
    static void unsettled() { spin(); }

    static Thread start(String name, Runnable lap, double seconds) {
        Thread thread = new Thread(() -> {
            long end = System.nanoTime() + (long) (seconds * 1e9);
            while (System.nanoTime() < end) lap.run();
            if (name.startsWith(ORDERS))
                usedByOrders.addAndGet(ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime());
        }, name);
        thread.start();
        return thread;
    }

    static void steady(double seconds) throws Exception {
        List<Thread> threads = new ArrayList<>();
        threads.add(start(ORDERS + 1, Named::orders, seconds));
        threads.add(start(ORDERS + "gr\u00f6\u00dfe-\u51fd\u6570", Named::orders, seconds));
        threads.add(start(PAYMENTS + 1, Named::payments, seconds));
        threads.add(start("pool-1-thread-1", Named::spin, seconds));
        threads.add(start("pool-1-thread-12", Named::payments, seconds));
        for (int i = 0; i < 3; i++) {
            Thread.sleep((long) (seconds * 250));
            System.gc();
        }
        for (Thread thread : threads) thread.join();
    }

    static void brief(double seconds) throws Exception {
        for (int i = 0; i < seconds / 0.1; i++) {
            start(ORDERS + i, Named::orders, 0.05).join();
            start(PAYMENTS + i, Named::payments, 0.05).join();
        }
    }

    /** Another thread renames it, so the kernel's name stays. Each name has a second to settle. */
    static void renamed(double seconds) throws Exception {
        Thread thread = new Thread(() -> {
            while (step != null) {
                Runnable now = step;
                if (now != null) now.run();
            }
        }, PAYMENTS + 1);
        thread.start();
        for (String pool : new String[] {ORDERS, PAYMENTS}) {
            Thread.sleep(200);
            thread.setName(pool + 1);
            Thread.sleep(1000);
            long before = ManagementFactory.getThreadMXBean().getThreadCpuTime(thread.getId());
            step = pool == ORDERS ? Named::orders : Named::payments;
            Thread.sleep((long) (seconds * 1000));
            step = Named::unsettled;
            long after = ManagementFactory.getThreadMXBean().getThreadCpuTime(thread.getId());
            if (pool == ORDERS) usedByOrders.set(after - before);
        }
        step = null;
    }

    static void transfer(Object from, Object to) {
        synchronized (from) {
            try { Thread.sleep(100); } catch (InterruptedException ignored) {}
            synchronized (to) { sink++; }
        }
    }

    static void deadlock() throws Exception {
        Object a = new Object(), b = new Object();
        Thread one = new Thread(() -> transfer(a, b), "transfer-from-savings");
        Thread other = new Thread(() -> transfer(b, a), "transfer-from-current");
        one.start();
        other.start();
        while (one.getState() != Thread.State.BLOCKED || other.getState() != Thread.State.BLOCKED)
            Thread.sleep(20);
        start("busy", Named::orders, 600);
    }

    public static void main(String[] arguments) throws Exception {
        double seconds = Double.parseDouble(arguments[1]);
        Workload.repeat(Named::spin, 0.1);
        System.out.println("ready");
        System.in.read();
        switch (arguments[0]) {
            case "steady": steady(seconds); break;
            case "brief": brief(seconds); break;
            case "renamed": renamed(seconds); break;
            default: deadlock();
        }
        System.out.println("{\"used\": " + usedByOrders.get() / 1e9 + "}");
    }
}
