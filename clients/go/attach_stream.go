package tenter

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/propagation"

	"tenter.example/tenter/tenterv1"
)

// attachStream is one Attach stream, and the calls that are open on it.
type attachStream struct {
	stream tenterv1.WorkerService_AttachClient
	// sending is apart from mu, so that a send that waits for the server never stops the receiving.
	sending sync.Mutex

	mu   sync.Mutex
	open map[attemptID]*Call
}

type attemptID struct {
	call    string
	attempt uint32
}

// addressed is any message about one attempt of one call.
type addressed interface {
	GetCallId() string
	GetAttempt() uint32
}

func idOf(message addressed) attemptID { return attemptID{message.GetCallId(), message.GetAttempt()} }

func (s *attachStream) send(request *tenterv1.AttachRequest) {
	s.sending.Lock()
	defer s.sending.Unlock()
	// A send that fails ends the stream, and Recv reports why.
	_ = s.stream.Send(request)
}

func (s *attachStream) begin(ctx context.Context, request *tenterv1.Call) *Call {
	call := newCall(s, request)
	call.ctx, call.cancel = context.WithCancel(
		propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(request.GetTraceContext())))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[idOf(request)] = call
	return call
}

// find returns nil for a call that is no longer open.
func (s *attachStream) find(message addressed) *Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open[idOf(message)]
}

func (s *attachStream) finish(result *tenterv1.CallResult) {
	s.mu.Lock()
	delete(s.open, idOf(result))
	s.mu.Unlock()
	s.send(&tenterv1.AttachRequest{Kind: &tenterv1.AttachRequest_Result{Result: result}})
}
