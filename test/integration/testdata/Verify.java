import java.io.FileInputStream;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import javax.net.ssl.TrustManagerFactory;
import javax.net.ssl.X509TrustManager;

// Verifies as a TLS client does. The arguments are pairs of PEM files: a chain, then its roots.
class Verify {
    static X509Certificate[] read(String file) throws Exception {
        return CertificateFactory.getInstance("X.509").generateCertificates(new FileInputStream(file)).toArray(new X509Certificate[0]);
    }

    public static void main(String[] files) throws Exception {
        for (int i = 0; i < files.length; i += 2) {
            KeyStore roots = KeyStore.getInstance("PKCS12");
            roots.load(null, null);
            for (Certificate root : read(files[i + 1])) {
                roots.setCertificateEntry("root" + roots.size(), root);
            }
            TrustManagerFactory factory = TrustManagerFactory.getInstance("PKIX");
            factory.init(roots);
            System.out.println(files[i] + " with " + files[i + 1]);
            ((X509TrustManager) factory.getTrustManagers()[0]).checkServerTrusted(read(files[i]), "ECDHE_ECDSA");
        }
    }
}
