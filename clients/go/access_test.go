package tenter_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tenter.example/tenter"
)

const secret = "0123456789abcdef"

func hidesSecret(t *testing.T, things ...any) {
	t.Helper()
	if shown := fmt.Sprintf("%[1]v %+[1]v %#[1]v %[1]s", things); strings.Contains(shown, secret) {
		t.Fatalf("the secret shows in %s", shown)
	}
}

func TestTokensAdmitCallersAndWorkers(t *testing.T) {
	file := filepath.Join(t.TempDir(), "tokens.yaml")
	check(t, os.WriteFile(file, fmt.Appendf(nil, `tokens:
  - {principal: caller, token: caller-%[1]s, may: [call]}
  - {principal: worker, token: worker-%[1]s, may: [attach]}
`, secret), 0o600))
	server := startServer(t, workers, "--tokens", file)
	as := func(who tenter.Token) tenter.Connection {
		return tenter.Connection{Server: server.connection().Server, Token: who + "-" + secret}
	}
	worker := startWorker(t, as("worker"), returning("Done."))

	for _, refusal := range []struct {
		err  error
		want tenter.Reason
	}{
		{errorOf(server.client().Run(t.Context(), work)), tenter.ErrBadToken},
		{errorOf(connect(t, as("wrong")).Run(t.Context(), work)), tenter.ErrBadToken},
		{errorOf(connect(t, as("worker")).Run(t.Context(), work)), tenter.ErrNotPermitted},
		{errorOf(startWorker(t, as("wrong"), returning(nil)).wait()), tenter.ErrBadToken},
		{errorOf(startWorker(t, as("caller"), returning(nil)).wait()), tenter.ErrNotPermitted},
	} {
		is(t, refusal.err, refusal.want)
		hidesSecret(t, refusal.err)
	}

	t.Setenv("TENTER_TOKEN", "caller-"+secret+"\n")
	outputIs(t, must(server.client().Run(t.Context(), work))(t), tenter.Text("Done."))
	hidesSecret(t, worker.Connection, worker.logged(), string(must(json.Marshal(worker.Connection))(t)))
}

// makeCertificates writes ca, server and client, each as .pem and .key, and returns a function that gives their paths.
func makeCertificates(t *testing.T) func(file string) string {
	folder := t.TempDir()
	path := func(file string) string { return filepath.Join(folder, file) }
	ca := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	var caKey *ecdsa.PrivateKey
	issue := func(name string, certificate *x509.Certificate) {
		key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
		if certificate == ca {
			caKey = key
		}
		certificate.Subject = pkix.Name{CommonName: name}
		certificate.NotBefore, certificate.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		for suffix, block := range map[string]*pem.Block{
			".pem": {Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, certificate, ca, key.Public(), caKey))(t)},
			".key": {Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))(t)},
		} {
			check(t, os.WriteFile(path(name+suffix), pem.EncodeToMemory(block), 0o600))
		}
	}
	issue("ca", ca)
	issue("server", &x509.Certificate{DNSNames: []string{"tenter.test"}, IPAddresses: []net.IP{{127, 0, 0, 1}}})
	issue("client", &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	return path
}

func TestMutualTLSFromFieldsAndFromTheEnvironment(t *testing.T) {
	path := makeCertificates(t)
	server := startServer(t, workers,
		"--tls-cert", path("server.pem"), "--tls-key", path("server.key"), "--tls-client-ca", path("ca.pem"))
	url := "https://" + server.address
	secure := func(url string) tenter.Connection {
		return tenter.Connection{Server: url, CA: path("ca.pem"), ClientCert: path("client.pem"), ClientKey: path("client.key")}
	}

	// The certificate does not cover this address, so the worker gets in only by the host's name.
	address, port, _ := net.SplitHostPort(startProxy(t, "127.0.0.2", server).address)
	lookup := resolvingTo(func() []string { return []string{address} })
	startWorker(t, secure("https://tenter.test:"+port), returning("Done."), lookup)
	startWorker(t, secure("https://other.test:"+port), returning(nil), lookup).logs(t, "not other.test")

	untrusting := secure(url)
	untrusting.CA = ""
	for _, lacking := range []tenter.Connection{{Server: url, CA: path("ca.pem")}, untrusting} {
		client := connect(t, lacking)
		client.Patience = 0
		equal(t, asError(t, errorOf(client.Run(t.Context(), work))).Reason, "")
	}

	t.Setenv("TENTER_SERVER", url)
	t.Setenv("TENTER_CA", path("ca.pem"))
	t.Setenv("TENTER_CLIENT_CERT", path("client.pem"))
	t.Setenv("TENTER_CLIENT_KEY", path("client.key"))
	outputIs(t, must(connect(t, tenter.Connection{}).Run(t.Context(), work))(t), tenter.Text("Done."))
}

func TestPEMFilesMayStartWithAByteOrderMark(t *testing.T) {
	path := makeCertificates(t)
	server := startServer(t, scenario,
		"--tls-cert", path("server.pem"), "--tls-key", path("server.key"), "--tls-client-ca", path("ca.pem"))
	marked := func(file string) string {
		check(t, os.WriteFile(path("marked-"+file), append([]byte("\ufeff"), must(os.ReadFile(path(file)))(t)...), 0o600))
		return path("marked-" + file)
	}
	client := connect(t, tenter.Connection{
		Server: "https://" + server.address,
		CA:     marked("ca.pem"), ClientCert: marked("client.pem"), ClientKey: marked("client.key"),
	})
	outputIs(t, must(client.Run(t.Context(), tenter.Task{Goal: "Count to three"}))(t), tenter.Text("One two three."))
}

func TestBadSettingsAreRefusedAtOnce(t *testing.T) {
	for connection, complaint := range map[tenter.Connection]string{
		{Server: "tenter.test:50051"}:                             "must be http",
		{Server: "https://me:" + secret + "@tenter.test"}:         "must be http",
		{Server: "http://tenter.test", Token: "a\n" + secret}:     "printable",
		{Server: "http://tenter.test", CA: "ca.pem"}:              "https://",
		{Server: "https://tenter.test", CA: "go.mod"}:             "no PEM certificate",
		{Server: "https://tenter.test", ClientCert: "client.pem"}: "together",
	} {
		_, err := tenter.NewClient(connection)
		contains(t, fmt.Sprint(err), complaint)
		hidesSecret(t, err)
	}
}
