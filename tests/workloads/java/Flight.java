import java.nio.file.Path;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordingFile;

/** For each sample in a flight recording, prints its innermost method and the one with a frame. */
public class Flight {
    static String name(RecordedFrame frame) {
        return frame.getMethod().getType().getName() + "." + frame.getMethod().getName();
    }

    public static void main(String[] args) throws Exception {
        for (var event : RecordingFile.readAllEvents(Path.of(args[0]))) {
            if (!event.getEventType().getName().equals("jdk.ExecutionSample")) continue;
            var frames = event.getStackTrace().getFrames();
            var framed = frames.stream().filter(frame -> !frame.getType().equals("Inlined"));
            framed.findFirst()
                    .ifPresent(frame -> System.out.println(name(frames.get(0)) + " " + name(frame)));
        }
    }
}
