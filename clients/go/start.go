package tenter

import (
	"context"

	"google.golang.org/grpc"
)

// startRequest is the request of a Spawn, a Fork or a Rerun.
type startRequest interface{ GetCancelOnDisconnect() bool }

// reading says what the caller wants of a new thread's stream.
type reading struct {
	options    WatchOptions
	output     any
	onQuestion func(context.Context, Question) (string, error)
	onApproval func(context.Context, Approval) (Decision, error)
}

// start sends a request that starts a thread, and waits for that thread's first event.
func start[Request startRequest](
	ctx context.Context, c *Client,
	method func(context.Context, Request, ...grpc.CallOption) (updateStream, error), request Request, r reading,
) (*Thread, error) {
	err := checkOutput(r.output)
	if err != nil {
		return nil, err
	}
	thread := c.newThread(ctx, "", r.options)
	thread.start = func() (updateStream, error) { return method(thread.ctx, request) }
	thread.cancelsOnDisconnect, thread.output = request.GetCancelOnDisconnect(), r.output
	thread.responder = responder{
		thread: thread, onQuestion: r.onQuestion, onApproval: r.onApproval, open: map[string]context.CancelFunc{},
	}
	if thread.peeked, err = thread.next(); err != nil {
		thread.Close()
		return nil, err
	}
	return thread, nil
}
