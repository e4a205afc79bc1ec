import java.time.ZonedDateTime;

// A program with a shutdown hook, which knows of the signal and not of the shutdown file.
public class Report {
    public static void main(String[] args) throws InterruptedException {
        String mode = args.length == 1 ? args[0] : "";
        if (mode.equals("wait")) Runtime.getRuntime().addShutdownHook(new Thread(Report::drain));
        System.out.println("Zo\u00eb <" + String.join("><", args) + "> " + ZonedDateTime.now().getOffset());
        System.err.println("a warning");
        if (mode.equals("wait")) Thread.sleep(Long.MAX_VALUE);
        System.exit(mode.equals("fail") ? 3 : 0);
    }

    static void drain() {
        try {
            Thread.sleep(4000);
            System.out.println("drained");
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }
}
