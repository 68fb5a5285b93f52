package tenter_test

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"tenter.example/tenter"
)

// proxy is a loopback TCP proxy that loses connections and answers on demand.
type proxy struct {
	address string
	isDeaf  atomic.Bool // while set, what the server sends is dropped

	mu      sync.Mutex
	conns   []net.Conn
	sent    []byte // by clients, since the last cut
	dropped []byte
}

func startProxy(t *testing.T, host string, s *server) *proxy {
	listener := must(net.Listen("tcp", host+":0"))(t)
	p, target := &proxy{address: listener.Addr().String()}, s.address
	t.Cleanup(func() {
		listener.Close()
		p.cut()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				client.Close()
				continue
			}
			p.mu.Lock()
			p.conns = append(p.conns, client, server)
			p.mu.Unlock()
			go pump(client, server, p.note)
			go pump(server, client, p.hears)
		}
	}()
	return p
}

func pump(from, to net.Conn, passes func([]byte) bool) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if passes(buffer[:n]) {
			to.Write(buffer[:n])
		}
	}
}

func (p *proxy) note(chunk []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sent = append(p.sent, chunk...)
	return true
}

func (p *proxy) hears(chunk []byte) bool {
	if !p.isDeaf.Load() {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropped = append(p.dropped, chunk...)
	return false
}

func (p *proxy) hasDropped(text string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return bytes.Contains(p.dropped, []byte(text))
}

func (p *proxy) hasCarried(message []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return bytes.Contains(p.sent, message)
}

// cut breaks every connection. The next ones work.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.conns, p.sent = nil, nil
	p.isDeaf.Store(false)
}

func (p *proxy) connection() tenter.Connection {
	return tenter.Connection{Server: "http://" + p.address}
}
