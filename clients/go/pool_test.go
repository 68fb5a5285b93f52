package tenter_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"tenter.example/tenter"
)

var work = tenter.Task{Goal: "Work"}

// member is a running worker for clients/test-configs/workers.
type member struct {
	*tenter.Worker
	stop context.CancelFunc
	wait func() (any, error)

	mu  sync.Mutex
	log strings.Builder
}

// startWorker runs a worker whose function is job, until the test ends.
func startWorker(t *testing.T, connection tenter.Connection, job tenter.Handler, changes ...func(*tenter.Worker)) *member {
	m := new(member)
	m.Worker = &tenter.Worker{
		Pool:       "pool",
		Connection: connection,
		Logger:     slog.New(slog.NewTextHandler(m, nil)),
		Functions:  []tenter.Function{{Name: "job", Run: job}},
		Tools:      []tenter.Tool{{Name: "add", Description: "Adds.", Parameters: `{"type": "object", "required": ["a", "b"]}`, Run: add}},
	}
	for _, change := range changes {
		change(m.Worker)
	}
	var ctx context.Context
	ctx, m.stop = context.WithCancel(t.Context())
	m.wait = background(func() (any, error) { return nil, m.Run(ctx) })
	t.Cleanup(func() { m.wait() })
	return m
}

func (m *member) Write(line []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.log.Write(line)
}

func (m *member) logged() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.log.String()
}

func (m *member) logs(t *testing.T, part string) {
	t.Helper()
	until(t, func() bool { return strings.Contains(m.logged(), part) })
}

func idempotent(w *tenter.Worker) { w.Functions[0].Idempotent = true }

func resultSchema(schema tenter.JSON) func(*tenter.Worker) {
	return func(w *tenter.Worker) { w.Functions[0].ResultSchema = schema }
}

func resolvingTo(addresses func() []string) func(*tenter.Worker) {
	return func(w *tenter.Worker) {
		w.Lookup = func(context.Context, string) ([]string, error) { return addresses(), nil }
	}
}

func returning(output any) tenter.Handler {
	return func(context.Context, *tenter.Call) (any, error) { return output, nil }
}

func add(_ context.Context, call *tenter.Call) (any, error) {
	var args struct{ A, B int64 }
	err := tenter.Decode(call.Arguments, &args)
	return args.A + args.B, err
}
