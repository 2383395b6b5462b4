import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** The protocol of the tests: warm up, print "ready", await a line, work, print JSON. */
class Workload {
    /** Spends this much of the thread's CPU time on the lap. */
    static void repeat(Runnable lap, double seconds) {
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        long end = threads.getCurrentThreadCpuTime() + (long) (seconds * 1e9);
        while (threads.getCurrentThreadCpuTime() < end) lap.run();
    }

    static void run(Runnable lap, double seconds) throws Exception {
        run(lap, () -> repeat(lap, seconds));
    }

    /** The work begins with a trickle on the main thread, while the profiler meets the JVM. */
    static void run(Runnable lap, Runnable work) throws Exception {
        repeat(lap, 0.3);
        System.out.println("ready");
        System.in.read();
        Thread busy = new Thread(work, "busy");
        for (int i = 0; i < 25; i++) {
            repeat(lap, 0.01);
            Thread.sleep(50);
        }
        busy.start();
        busy.join();
        System.out.println("{}");
        while (System.in.read() >= 0) {}
    }
}
