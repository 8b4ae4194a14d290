import java.io.*;
import java.nio.file.*;
import java.security.*;
import java.util.*;

/** Fills the working directory with a test authority's certificates, in each form that users have. */
public class Certificates {
  static final String PASSWORD = "store-password";
  static final KeyStore.PasswordProtection LOCK = new KeyStore.PasswordProtection(PASSWORD.toCharArray());

  public static void main(String[] args) throws Exception {
    String valid = "-startdate -1d -validity 36500", expired = "-startdate -9d -validity 2";
    String broker = "-signer ca -dname CN=broker -ext san=ip:127.0.0.1 ";
    make("ca", "-dname CN=wasmill-tests -ext bc:c " + valid);
    make("broker", broker + valid);
    make("expired-broker", broker + expired);
    make("alice", "-signer ca -dname CN=alice " + valid);
    make("expired-alice", "-signer ca -dname CN=alice " + expired);
    make("stranger", "-dname CN=stranger " + valid);

    KeyStore all = KeyStore.getInstance(new File("all.p12"), LOCK.getPassword());
    for (String name : Collections.list(all.aliases())) {
      var entry = (KeyStore.PrivateKeyEntry) all.getEntry(name, LOCK);
      Files.writeString(Path.of(name + ".crt"), pem("CERTIFICATE", entry.getCertificate().getEncoded()));
      Files.writeString(Path.of(name + ".key"), pem("PRIVATE KEY", entry.getPrivateKey().getEncoded()));
      store(name, entry, LOCK);
    }
    store("trust", new KeyStore.TrustedCertificateEntry(all.getCertificate("ca")), null);
  }

  /** Calls keytool in this process, as a JVM for each call would take several times as long. */
  static void make(String name, String options) throws Exception {
    String common = "-genkeypair -keyalg EC -keystore all.p12 -storepass " + PASSWORD;
    sun.security.tools.keytool.Main.main((common + " -alias " + name + " " + options).split(" "));
  }

  static void store(String name, KeyStore.Entry entry, KeyStore.PasswordProtection lock) throws Exception {
    for (var kind : Map.of("PKCS12", ".p12", "JKS", ".jks").entrySet()) {
      KeyStore store = KeyStore.getInstance(kind.getKey());
      store.load(null, null);
      store.setEntry(name, entry, lock);
      try (var file = new FileOutputStream(name + kind.getValue())) {
        store.store(file, LOCK.getPassword());
      }
    }
  }

  static String pem(String label, byte[] der) {
    String body = Base64.getMimeEncoder(64, new byte[] {'\n'}).encodeToString(der);
    return "-----BEGIN " + label + "-----\n" + body + "\n-----END " + label + "-----\n";
  }
}
