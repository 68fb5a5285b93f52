package tenter_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"tenter.example/tenter"
)

const greeting = "Grüße from the helper."

type refund struct {
	Amount   float64 `json:"amount"`
	Approved bool    `json:"-"`
	Approver string  `json:"-"`
}

// desk is a client of a server for clients/test-configs/support, whose worker notes each refund.
type desk struct {
	*tenter.Client
	mu   sync.Mutex
	paid []refund
}

func startDesk(t *testing.T, flags ...string) *desk {
	server := startServer(t, support, flags...)
	d := &desk{Client: server.client()}
	shout := func(_ context.Context, call *tenter.Call) (any, error) { return strings.ToUpper(call.Goal), nil }
	worker := startWorker(t, server.connection(), nil, func(w *tenter.Worker) {
		w.Functions = []tenter.Function{{Name: "shout", Run: shout}}
		w.Tools = []tenter.Tool{{
			Name: "refund", Description: "Refunds.", Run: d.refund,
			Parameters: `{"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}`,
		}}
	})
	worker.logs(t, "attached")
	return d
}

func (d *desk) refund(_ context.Context, call *tenter.Call) (any, error) {
	r := refund{Approved: call.Approved, Approver: call.Approver}
	err := tenter.Decode(call.Arguments, &r)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.paid = append(d.paid, r)
	return "Refunded.", err
}

func (d *desk) refunds() []refund {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.paid
}

// lastPrompt is the last model request of an ended run.
func (d *desk) lastPrompt(t *testing.T, runID string) string {
	t.Helper()
	calls := must(readTo(d.Watch(t.Context(), runID, tenter.WatchOptions{}), ""))(t).of("llm_call")
	return string(must(d.GetPrompt(t.Context(), runID, calls[len(calls)-1].GetSeq()))(t))
}

func send(t *testing.T, chat *tenter.Conversation, text string, options ...func(*tenter.Task)) *tenter.Reply {
	t.Helper()
	return must(chat.Send(t.Context(), text, options...))(t)
}

func textOf(t *testing.T, reply *tenter.Reply) string {
	t.Helper()
	return strings.Join(must(gather(reply.Text()))(t), "")
}
