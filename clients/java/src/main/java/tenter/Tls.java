package tenter;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.grpc.ChannelCredentials;
import io.grpc.TlsChannelCredentials;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.PublicKey;
import java.security.cert.Certificate;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads the PEM files of TLS. It parses them itself, since gRPC's error for a bad one names no file. */
final class Tls {
    private static final Pattern CERTIFICATE =
            Pattern.compile("-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\\s]+)-----END");
    private static final Pattern KEY =
            Pattern.compile("-----BEGIN (RSA |EC )?PRIVATE KEY-----([A-Za-z0-9+/=\\s]+)-----END");

    private Tls() {}

    /** Takes paths, each of which is empty if it is not set. */
    static ChannelCredentials credentials(String ca, String certificate, String key) {
        if (certificate.isEmpty() != key.isEmpty()) {
            throw new IllegalArgumentException("a client certificate and its key must be set together");
        }
        TlsChannelCredentials.Builder tls = TlsChannelCredentials.newBuilder();
        try {
            if (!ca.isEmpty()) {
                tls.trustManager(pem(certificates(ca)));
            }
            if (!certificate.isEmpty()) {
                List<Certificate> chain = certificates(certificate);
                tls.keyManager(
                        pem(chain),
                        stream(pem("PRIVATE KEY", privateKey(key, chain.get(0).getPublicKey()))));
            }
        } catch (IOException | CertificateException failure) {
            throw new IllegalArgumentException("cannot read a TLS file: " + failure, failure);
        }
        return tls.build();
    }

    private static List<Certificate> certificates(String path) throws IOException {
        List<Certificate> certificates = new ArrayList<>();
        Matcher block = CERTIFICATE.matcher(Files.readString(Path.of(path), ISO_8859_1));
        try {
            while (block.find()) {
                InputStream der =
                        new ByteArrayInputStream(Base64.getMimeDecoder().decode(block.group(1)));
                certificates.add(CertificateFactory.getInstance("X.509").generateCertificate(der));
            }
        } catch (CertificateException | IllegalArgumentException failure) {
            throw new IllegalArgumentException(path + " holds a certificate that is not valid", failure);
        }
        if (certificates.isEmpty()) {
            throw new IllegalArgumentException(path + " holds no PEM certificate");
        }
        return certificates;
    }

    /** Returns the key as PKCS #8, which is the only form that Java reads. */
    private static byte[] privateKey(String path, PublicKey publicKey) throws IOException {
        Matcher block = KEY.matcher(Files.readString(Path.of(path), ISO_8859_1));
        if (!block.find()) {
            throw new IllegalArgumentException(path + " holds no unencrypted PEM private key");
        }
        try {
            byte[] written = Base64.getMimeDecoder().decode(block.group(2));
            byte[] key = block.group(1) == null ? written : Pkcs8.wrap(written, publicKey);
            KeyFactory.getInstance(publicKey.getAlgorithm()).generatePrivate(new PKCS8EncodedKeySpec(key));
            return key;
        } catch (GeneralSecurityException | IllegalArgumentException failure) {
            throw new IllegalArgumentException(
                    path + " holds no valid " + publicKey.getAlgorithm() + " key, as its certificate needs", failure);
        }
    }

    private static InputStream pem(List<Certificate> certificates) throws CertificateException {
        StringBuilder text = new StringBuilder();
        for (Certificate certificate : certificates) {
            text.append(pem("CERTIFICATE", certificate.getEncoded()));
        }
        return stream(text.toString());
    }

    private static String pem(String label, byte[] der) {
        return "-----BEGIN " + label + "-----\n" + Base64.getMimeEncoder().encodeToString(der) + "\n-----END " + label
                + "-----\n";
    }

    private static InputStream stream(String text) {
        return new ByteArrayInputStream(text.getBytes(ISO_8859_1));
    }
}
