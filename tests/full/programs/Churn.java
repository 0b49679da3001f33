/** Keeps 100 MB alive while it allocates 2 GB. */
public class Churn {
    public static void main(String[] arguments) {
        byte[][] live = new byte[1600][];
        for (int i = 0; i < 32000; i++) {
            live[i % live.length] = new byte[64 * 1024];
        }
        System.out.println("done");
    }
}
