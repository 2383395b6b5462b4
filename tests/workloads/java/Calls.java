/**
 * So little but calls that most samples land in a prologue, an epilogue, a stub or an adapter.
 * lap > first > Left or Right.second > third, and Left.second > copy. args: seconds.
 */
public class Calls {
    interface Side {
        int second(int value);
    }

    static class Left implements Side {
        public int second(int value) {
            return third(value, 1, 2, 3, 4, 5, 6, 7) + copy(value);
        }
    }

    static class Right implements Side {
        public int second(int value) {
            return third(value, 7, 6, 5, 4, 3, 2, 1) + 1;
        }
    }

    static final Side[] SIDES = {new Left(), new Right()};
    static final int[] FROM = new int[64], TO = new int[64];
    static int total;

    static int copy(int value) {
        System.arraycopy(FROM, 0, TO, 0, 32 + (value & 31));
        return TO[0];
    }

    /** Some of its arguments are on the stack, so an adapter has to move the stack pointer. */
    static int third(int value, int a, int b, int c, int d, int e, int f, int g) {
        return value + a + g;
    }

    static int first(int value) {
        return SIDES[value & 1].second(value) + 1;
    }

    static void lap() {
        for (int lap = 0; lap < 20000; lap++) total += first(lap);
    }

    public static void main(String[] args) throws Exception {
        Workload.run(Calls::lap, Double.parseDouble(args[0]));
    }
}
