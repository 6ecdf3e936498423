import java.net.URI;

// Prints what is at a URL, with the key and the roots that the system properties name.
class Get {
    public static void main(String[] args) throws Exception {
        URI.create(args[0]).toURL().openStream().transferTo(System.out);
    }
}
