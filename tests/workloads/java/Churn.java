import java.lang.invoke.MethodHandles;
import java.nio.charset.StandardCharsets;
import java.util.function.IntUnaryOperator;

/**
 * Loads copies of one class under new names, has each compiled and deoptimised, and drops it, so
 * that code and metadata of the same shape take the same addresses again and again. Copy N is
 * called only by even if N is even, else by odd. args: seconds.
 */
public class Churn {
    static byte[] template;
    static int generation;
    static int total;

    static IntUnaryOperator load() throws Exception {
        String text = new String(template, StandardCharsets.ISO_8859_1);
        String name = String.format("Copy%05d", ++generation);
        byte[] bytes = text.replace("Copy00000", name).getBytes(StandardCharsets.ISO_8859_1);
        Class<?> copy = MethodHandles.lookup().defineHiddenClass(bytes, true).lookupClass();
        return (IntUnaryOperator) copy.getDeclaredConstructor().newInstance();
    }

    static void even(IntUnaryOperator copy) {
        for (int lap = 3000; lap >= -50; lap--) total += copy.applyAsInt(lap);
    }

    static void odd(IntUnaryOperator copy) {
        for (int lap = 3000; lap >= -50; lap--) total -= copy.applyAsInt(lap);
    }

    static void lap() {
        try {
            IntUnaryOperator copy = load();
            if (generation % 2 == 0) even(copy);
            else odd(copy);
            if (generation % 4 == 0) System.gc();
        } catch (Exception error) {
            throw new IllegalStateException(error);
        }
    }

    public static void main(String[] args) throws Exception {
        template = Churn.class.getResourceAsStream("Copy00000.class").readAllBytes();
        Workload.run(Churn::lap, Double.parseDouble(args[0]));
    }
}

/** applyAsInt > middle > inner. A negative value takes a path that compiled code has left out. */
class Copy00000 implements IntUnaryOperator {
    static int[] kept;

    static int inner(int value) {
        kept = new int[64];
        for (int lap = 0; lap < 300; lap++) value = value * 31 % 1009 + kept.length;
        return value;
    }

    static int middle(int value) {
        return value < 0 ? inner(-value) * 3 : inner(value) + inner(value + 1);
    }

    @Override
    public int applyAsInt(int value) {
        return middle(value) + 1;
    }
}
