package tenter_test

import (
	"bufio"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tenter.example/tenter"
)

const (
	scenario = "../scenario"
	tenants  = "../tenants"
	workers  = "../test-configs/workers"
	files    = "../test-configs/files"
	steps    = "../test-configs/steps"
	media    = "../test-configs/media"
	support  = "../test-configs/support"
	live     = "../test-configs/live"
)

var serverBin, _ = filepath.Abs(cmp.Or(os.Getenv("TENTER_BIN"), "../../target/debug/tenter"))

func TestMain(m *testing.M) {
	// A developer's own settings must not point a test at their server, model or collector.
	for _, setting := range os.Environ() {
		name, _, _ := strings.Cut(setting, "=")
		switch prefix, _, _ := strings.Cut(name, "_"); prefix {
		case "TENTER", "OTEL", "OPENAI", "LITELLM":
			os.Unsetenv(name)
		}
	}
	m.Run()
}

// server is a real server that lasts as long as one test.
type server struct {
	t       *testing.T
	args    []string
	address string
	process *exec.Cmd
}

func startServer(t *testing.T, config string, flags ...string) *server {
	return startServerAt(t, "127.0.0.1:0", config, flags...)
}

func startServerAt(t *testing.T, address, config string, flags ...string) *server {
	s := &server{t: t, address: address, args: append([]string{"serve", config, "--data", t.TempDir()}, flags...)}
	s.listen()
	return s
}

func (s *server) listen() {
	process := exec.Command(serverBin, append(s.args, "--listen", s.address)...)
	process.Stderr = s.t.Output()
	stdout := must(process.StdoutPipe())(s.t)
	check(s.t, process.Start())
	s.process = process
	s.t.Cleanup(func() { kill(process) })
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if address, ok := strings.CutPrefix(lines.Text(), "listening on "); ok {
			s.address = address
			return
		}
	}
	s.t.Fatal("the server did not start")
}

// crash kills the server without warning, and starts another on the same data and port.
func (s *server) crash() {
	kill(s.process)
	s.listen()
}

func kill(process *exec.Cmd) {
	process.Process.Kill()
	process.Wait()
}

func (s *server) connection() tenter.Connection {
	return tenter.Connection{Server: "http://" + s.address}
}

func (s *server) client() *tenter.Client { return connect(s.t, s.connection()) }

func connect(t *testing.T, connection tenter.Connection) *tenter.Client {
	client := must(tenter.NewClient(connection))(t)
	t.Cleanup(func() { client.Close() })
	return client
}
