package tenter;

import java.io.ByteArrayOutputStream;
import java.security.PublicKey;
import java.util.Arrays;

/** Converts an "RSA PRIVATE KEY" or an "EC PRIVATE KEY", which the server and the other clients take, to PKCS #8. */
final class Pkcs8 {
    private static final int INTEGER = 0x02;
    private static final int OCTET_STRING = 0x04;
    private static final int SEQUENCE = 0x30;
    /** Set in the first byte of a length if that byte counts the bytes of the length that follow. */
    private static final int LONG_FORM = 0x80;

    private Pkcs8() {}

    /** Returns the PrivateKeyInfo of RFC 5208: a version, the algorithm, and the key as it was. */
    static byte[] wrap(byte[] key, PublicKey publicKey) {
        ByteArrayOutputStream fields = new ByteArrayOutputStream();
        fields.writeBytes(element(INTEGER, new byte[] {0}));
        fields.writeBytes(algorithmOf(publicKey));
        fields.writeBytes(element(OCTET_STRING, key));
        return element(SEQUENCE, fields.toByteArray());
    }

    /** The algorithm is the first field of an encoded public key. For RSA and named curves it is under 128 bytes. */
    private static byte[] algorithmOf(PublicKey publicKey) {
        byte[] der = publicKey.getEncoded();
        int start = (der[1] & LONG_FORM) == 0 ? 2 : 2 + (der[1] & (LONG_FORM - 1));
        return Arrays.copyOfRange(der, start, start + 2 + der[start + 1]);
    }

    private static byte[] element(int tag, byte[] content) {
        ByteArrayOutputStream der = new ByteArrayOutputStream();
        der.write(tag);
        if (content.length > 0xff) {
            der.write(LONG_FORM | 2);
            der.write(content.length >> Byte.SIZE);
        } else if (content.length >= LONG_FORM) {
            der.write(LONG_FORM | 1);
        }
        der.write(content.length);
        der.writeBytes(content);
        return der.toByteArray();
    }
}
