import java.io.OutputStream;
import javax.tools.ToolProvider;

/** Runs javac with these arguments again and again, and prints each run's status. */
public class Javac {
    public static void main(String[] args) {
        OutputStream nowhere = OutputStream.nullOutputStream();
        while (true) {
            int status = ToolProvider.getSystemJavaCompiler().run(null, nowhere, nowhere, args);
            System.out.println("status " + status);
        }
    }
}
