package tenter

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"

	"google.golang.org/grpc"

	"tenter.example/tenter/tenterv1"
)

// Update holds one of an entry of the run's log, a piece of a model's answer and a piece of what a command prints. The
// last two come only if they were asked for.
type Update struct {
	Event         *tenterv1.Event
	Delta         *tenterv1.Delta
	CommandOutput *tenterv1.CommandOutput
}

// Result says how a thread ended.
type Result struct {
	*tenterv1.ThreadResult
	RunID, ThreadID string
	// Output is the output in full, however large, or nil.
	Output Value
}

// OK reports whether the outcome is OK. If not, Error says why.
func (r *Result) OK() bool { return r.GetOutcome() == tenterv1.Outcome_OUTCOME_OK }

type updateStream = grpc.ServerStreamingClient[tenterv1.Update]

// Thread follows a thread and all below it, over as many connections as it takes.
//
// Updates and Result are for one goroutine at a time. The other methods may be called from any.
type Thread struct {
	client    *Client
	ctx       context.Context
	close     context.CancelCauseFunc
	id        string
	options   WatchOptions
	output    any // as in Task
	responder responder

	start               func() (updateStream, error) // sends the request that starts the thread; nil for a watch
	cancelsOnDisconnect bool

	stream updateStream
	cursor uint64 // only a newer event moves it, so an empty connection cannot lose it
	deltas freshDeltas
	peeked Update
	ended  *tenterv1.Event
	isOver bool
}

func (c *Client) newThread(ctx context.Context, id string, options WatchOptions) *Thread {
	ctx, cancel := context.WithCancelCause(ctx)
	return &Thread{
		client: c, ctx: ctx, close: cancel, id: id, options: options, cursor: options.AfterSeq, deltas: freshDeltas{},
	}
}

// ID returns the thread's id. A root's is also its run's.
func (t *Thread) ID() string { return t.id }

// Updates yields each event once and in order, up to the thread's end. An error is the last thing yielded. After a
// loop that is left early, the next one goes on from there.
func (t *Thread) Updates() iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		for {
			update, err := t.next()
			if err == io.EOF || !yield(update, err) || err != nil {
				return
			}
		}
	}
}

// Result skips the remaining updates, and waits for the end. A thread that failed is no error, so look at OK. If the
// output cannot be stored in the task's Output, the result comes with the error.
func (t *Thread) Result() (*Result, error) {
	for _, err := range t.Updates() {
		if err != nil {
			return nil, err
		}
	}
	if t.ended == nil {
		return nil, errors.New("tenter: the thread has not ended, and is watched with NoFollow")
	}
	result, err := t.client.result(t.ctx, t.ended)
	if err == nil && t.output != nil && result.OK() {
		err = decodeOutput(result.Output, t.output)
	}
	return result, err
}

// Steer is [Client.Steer] for this thread.
func (t *Thread) Steer(ctx context.Context, s Steering) (delivered bool, err error) {
	return t.client.Steer(ctx, t.id, s)
}

// Cancel is [Client.Cancel] for this thread.
func (t *Thread) Cancel(ctx context.Context, reason string) (*Result, error) {
	return t.client.Cancel(ctx, t.id, reason)
}

// Close stops following the thread. It runs on, unless it was started with CancelOnDisconnect.
func (t *Thread) Close() { t.close(ErrClosed) }

// next returns io.EOF at the end.
func (t *Thread) next() (Update, error) {
	if update := t.peeked; update != (Update{}) {
		t.peeked = Update{}
		return update, nil
	}
	p := &patience{client: t.client}
	for !t.isOver {
		// Updates that had arrived can be read even after the context has ended.
		if err := t.callbackFailure(); err != nil {
			return Update{}, err
		}
		update, err := t.receive()
		switch {
		case err == io.EOF && t.options.NoFollow:
			t.isOver = true
		case err != nil:
			t.stream = nil
			if err := p.waitToRetry(t.ctx, unfinished(err)); context.Cause(t.ctx) == ErrClosed {
				return Update{}, ErrClosed
			} else if err != nil {
				return Update{}, cmp.Or(t.callbackFailure(), err)
			}
		case update.GetDelta() != nil && t.options.Deltas && t.deltas.trim(update.GetDelta()):
			return Update{Delta: update.GetDelta()}, nil
		case update.GetCommandOutput() != nil && t.options.CommandOutput:
			return Update{CommandOutput: update.GetCommandOutput()}, nil
		case update.GetEvent() == nil:
			// A heartbeat, a repeated delta, or a piece that was not asked for: the server sends both kinds or neither.
			p.reset()
		case t.admit(update.GetEvent()):
			t.deltas.note(update.GetEvent())
			t.responder.hear(update.GetEvent())
			return Update{Event: update.GetEvent()}, nil
		}
	}
	return Update{}, io.EOF
}

func (t *Thread) callbackFailure() error {
	failure, _ := context.Cause(t.ctx).(callbackError)
	return failure.error
}

func (t *Thread) receive() (*tenterv1.Update, error) {
	if t.stream == nil {
		stream, err := t.open()
		if err != nil {
			return nil, unfinished(err)
		}
		t.stream = stream
	}
	return t.stream.Recv()
}

func (t *Thread) open() (updateStream, error) {
	// A Watch cannot ask for cancel_on_disconnect, so then the request is repeated and admit drops what it replays.
	if t.start != nil && (t.id == "" || t.cancelsOnDisconnect) {
		return t.start()
	}
	return t.client.rpc.Watch(t.ctx, &tenterv1.WatchRequest{
		ThreadId: t.id, AfterSeq: t.cursor, Deltas: t.options.Deltas || t.options.CommandOutput, NoFollow: t.options.NoFollow,
	})
}

// admit reports whether the event is new. An `ended` that is not new still ends the thread's updates.
func (t *Thread) admit(event *tenterv1.Event) bool {
	if t.id == "" {
		t.id = event.GetThreadId()
	}
	if ends(event, t.id) {
		t.ended, t.isOver = event, true
	}
	if event.GetSeq() <= t.cursor {
		return false
	}
	t.cursor = event.GetSeq()
	return true
}

func ends(event *tenterv1.Event, threadID string) bool {
	return event.GetEnded() != nil && event.GetThreadId() == threadID
}

func (c *Client) result(ctx context.Context, ended *tenterv1.Event) (*Result, error) {
	result := ended.GetEnded().GetResult()
	output, err := c.Resolve(ctx, result.GetOutput())
	if err != nil {
		return nil, err
	}
	return &Result{ThreadResult: result, RunID: ended.GetRunId(), ThreadID: ended.GetThreadId(), Output: output}, nil
}
