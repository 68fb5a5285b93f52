package tenter

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

// Connection says how to reach a server. An empty field defaults to the environment variable that is named.
type Connection struct {
	// Server is TENTER_SERVER, or else http://127.0.0.1:50051. The scheme https means TLS.
	Server string
	// Token is TENTER_TOKEN. It is sent as a bearer token, with or without TLS.
	Token Token
	// TokenSource takes the place of Token, for tokens that expire. With it, streams outlast their tokens.
	TokenSource TokenSource `json:"-"`
	// CA is TENTER_CA: the path of the PEM certificates to trust instead of the system's.
	CA string
	// ClientCert and ClientKey are TENTER_CLIENT_CERT and TENTER_CLIENT_KEY: the paths of PEM files, for mutual TLS.
	ClientCert, ClientKey string
}

// endpoint is a Connection that has been checked, so that a mistake in it is never retried.
type endpoint struct {
	host, port     string
	options        []grpc.DialOption
	hasTokenSource bool
}

func (c Connection) endpoint() (*endpoint, error) {
	u, err := url.Parse(cmp.Or(c.Server, os.Getenv("TENTER_SERVER"), "http://127.0.0.1:50051"))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" ||
		u.User != nil || strings.TrimPrefix(u.Path, "/") != "" || u.RawQuery != "" {
		// The address is not quoted, since it may hold a password.
		return nil, errors.New("tenter: the server's address must be http://HOST:PORT or https://HOST:PORT")
	}
	bearer, err := c.bearer()
	if err != nil {
		return nil, err
	}
	secure, port := u.Scheme == "https", "80"
	if secure {
		port = "443"
	}
	transport, err := c.transport(secure)
	if err != nil {
		return nil, fmt.Errorf("tenter: %w", err)
	}
	return &endpoint{host: u.Hostname(), port: cmp.Or(u.Port(), port), hasTokenSource: c.TokenSource != nil, options: []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(headers{}),
		grpc.WithUnaryInterceptor(bearer.unary),
		grpc.WithStreamInterceptor(bearer.stream),
		grpc.WithDisableServiceConfig(),
		// A worker's messages are as large as the server's limits.request_bytes.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		// Notices a peer that vanished without closing the connection.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second, Timeout: 20 * time.Second}),
		// By default gRPC waits up to two minutes between dials, and would sleep through a restart.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           grpcbackoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 20 * time.Second,
		}),
	}}, nil
}

func (c Connection) transport(secure bool) (credentials.TransportCredentials, error) {
	// The environment's files are not meant for a plaintext server that the code names itself.
	if secure || c.Server == "" {
		c.CA = cmp.Or(c.CA, os.Getenv("TENTER_CA"))
		c.ClientCert = cmp.Or(c.ClientCert, os.Getenv("TENTER_CLIENT_CERT"))
		c.ClientKey = cmp.Or(c.ClientKey, os.Getenv("TENTER_CLIENT_KEY"))
	}
	switch {
	case !secure && cmp.Or(c.CA, c.ClientCert, c.ClientKey) != "":
		return nil, errors.New("TLS files are set, so the server's address must start with https://")
	case !secure:
		return insecure.NewCredentials(), nil
	case (c.ClientCert == "") != (c.ClientKey == ""):
		return nil, errors.New("a client certificate and its key must be set together")
	}
	config := new(tls.Config)
	if c.CA != "" {
		pem, err := readPEM(c.CA)
		if err != nil {
			return nil, fmt.Errorf("reading the CA: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", c.CA)
		}
	}
	if c.ClientCert != "" {
		pair, err := readKeyPair(c.ClientCert, c.ClientKey)
		if err != nil {
			return nil, fmt.Errorf("reading the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return credentials.NewTLS(config), nil
}

func readKeyPair(certPath, keyPath string) (tls.Certificate, error) {
	cert, certErr := readPEM(certPath)
	key, keyErr := readPEM(keyPath)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// readPEM drops a byte-order mark, which would hide the first block from Go's parser.
func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

func (e *endpoint) dial() (*grpc.ClientConn, error) {
	return grpc.NewClient("dns:///"+net.JoinHostPort(e.host, e.port), e.options...)
}

// dialAddress dials just that IP address, and still expects the endpoint's name there.
func (e *endpoint) dialAddress(ip string) (*grpc.ClientConn, error) {
	options := []grpc.DialOption{grpc.WithAuthority(net.JoinHostPort(e.host, e.port)), grpc.WithNoProxy()}
	return grpc.NewClient("passthrough:///"+url.PathEscape(net.JoinHostPort(ip, e.port)), append(options, e.options...)...)
}

// headers adds the caller's trace context to each call.
type headers struct{}

func (headers) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	fields := propagation.MapCarrier{}
	// The server reads only W3C Trace Context, so the global propagator is not used.
	propagation.TraceContext{}.Inject(ctx, fields)
	return fields, nil
}

func (headers) RequireTransportSecurity() bool { return false }
