package tenter;

import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import java.net.InetAddress;
import java.util.concurrent.TimeUnit;

/** A {@link Connection} that has been checked. */
record Endpoint(String host, int port, ChannelCredentials credentials, Headers headers) {
    ManagedChannel open() {
        return channelTo(host).build();
    }

    /** Dials just that address, and still expects the endpoint's name there. */
    ManagedChannel open(InetAddress address) {
        return channelTo(address.getHostAddress())
                .overrideAuthority(host + ":" + port)
                .proxyDetector(target -> null)
                .build();
    }

    private ManagedChannelBuilder<?> channelTo(String name) {
        return Grpc.newChannelBuilderForAddress(name, port, credentials)
                .disableServiceConfigLookUp()
                // A worker's messages are as large as the server's limits.request_bytes.
                .maxInboundMessageSize(Integer.MAX_VALUE)
                // Notices a peer that vanished without closing the connection.
                .keepAliveTime(30, TimeUnit.SECONDS)
                .keepAliveTimeout(20, TimeUnit.SECONDS);
    }
}
