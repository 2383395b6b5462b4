/** outer > inlined > spin, where outer's code is invalidated while it waits. args: seconds. */
public class Suspended {
    static class Base {
        int value() {
            return 1;
        }
    }

    static class Late extends Base {
        @Override
        int value() {
            return 2;
        }
    }

    static Base base = new Base();
    static int total;
    static double seconds;

    static void work() {
        for (int lap = 0; lap < 100000; lap++) total = total * 31 % 1009 + lap;
    }

    static void spin(boolean isReal) throws Exception {
        if (!isReal) return;
        // Compiled code has assumed that Base has no subclass.
        Class.forName("Suspended$Late");
        Workload.repeat(Suspended::work, seconds);
    }

    static void inlined(boolean isReal) throws Exception {
        spin(isReal); // the call of spin
    }

    static void outer(boolean isReal) throws Exception {
        inlined(isReal);
        total += base.value();
    }

    public static void main(String[] args) throws Exception {
        for (int lap = 0; lap < 30000; lap++) outer(false);
        seconds = Double.parseDouble(args[0]);
        Workload.run(Suspended::work, () -> {
            try {
                outer(true);
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        });
    }
}
