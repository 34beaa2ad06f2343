import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

/** Converts the PEM bundle named by the first argument to the trust store named by the second. */
final class TrustStore {
    private TrustStore() {
    }

    public static void main(String[] args) throws IOException, GeneralSecurityException {
        KeyStore store = KeyStore.getInstance("JKS");
        store.load(null, null);
        try (var bundle = new FileInputStream(args[0]); var output = new FileOutputStream(args[1])) {
            for (var authority : CertificateFactory.getInstance("X.509").generateCertificates(bundle)) {
                store.setCertificateEntry("authority-" + store.size(), authority);
            }
            store.store(output, new char[0]);
        }
    }
}
