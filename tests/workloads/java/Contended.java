import java.util.concurrent.locks.LockSupport;

/** Threads that wait for a monitor, and others whose waits only look alike. args: seconds. */
public class Contended {
    static final Object QUEUE = new Object();
    static int count;

    static void block() {
        synchronized (Contended.class) {
            count++;
        }
    }

    static synchronized void method() {
        count++;
    }

    static void awaitSignal() {
        synchronized (QUEUE) {
            try {
                QUEUE.wait();
            } catch (InterruptedException error) {
                throw new IllegalStateException(error);
            }
        }
    }

    static void start(String name, Runnable lap) {
        Thread thread = new Thread(() -> {
            while (true) lap.run();
        }, name);
        thread.setDaemon(true);
        thread.start();
    }

    static void hold(double seconds) throws Exception {
        for (int turn = 0; turn < 10 * seconds; turn++) {
            synchronized (Contended.class) {
                Thread.sleep(100);
            }
        }
    }

    public static void main(String[] args) throws Exception {
        for (int lap = 0; lap < 30000; lap++) {
            block();
            method();
        }
        start("block", Contended::block);
        start("method", Contended::method);
        start("signal", Contended::awaitSignal);
        start("parked", LockSupport::park);
        System.out.println("ready");
        synchronized (Contended.class) {
            System.in.read();
        }
        hold(Double.parseDouble(args[0]));
        System.out.println("{}");
        synchronized (Contended.class) {
            while (System.in.read() >= 0) {}
        }
    }
}
