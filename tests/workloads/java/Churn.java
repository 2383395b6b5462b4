import java.lang.invoke.MethodHandles;
import java.lang.reflect.Constructor;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.IntUnaryOperator;

/**
 * Loads copies of one class under new names, has each compiled and deoptimised, and drops it, so
 * that code and metadata of the same shape take the same addresses again and again. Copy N is
 * called only by even if N is even, else by odd. args: seconds.
 */
public class Churn {
    static final boolean IS_OLD = Double.parseDouble(System.getProperty("java.class.version")) < 59;
    static byte[] template;
    static int generation;
    static int total;

    static IntUnaryOperator load() throws Exception {
        String text = new String(template, StandardCharsets.ISO_8859_1);
        String name = String.format("Copy%05d", ++generation);
        byte[] bytes = text.replace("Copy00000", name).getBytes(StandardCharsets.ISO_8859_1);
        Class<?> copy = IS_OLD ? new Loader().define(bytes) : Hidden.define(bytes);
        Constructor<?> constructor = copy.getDeclaredConstructor();
        constructor.setAccessible(true);
        return (IntUnaryOperator) constructor.newInstance();
    }

    static class Hidden {
        static Class<?> define(byte[] bytes) throws Exception {
            return MethodHandles.lookup().defineHiddenClass(bytes, true).lookupClass();
        }
    }

    /** Where there are no hidden classes, a class can go only with its loader. */
    static class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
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
        template = Files.readAllBytes(Paths.get(Churn.class.getResource("Copy00000.class").toURI()));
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
