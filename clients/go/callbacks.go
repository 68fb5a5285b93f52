package tenter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"tenter.example/tenter/tenterv1"
)

// Question is a model's call of ask_user.
type Question struct {
	ID string
	// ThreadID and Path are those of the thread that waits, at any depth.
	RunID, ThreadID, Path string
	Text                  string
	// Options are answers that the model suggests. Yours need not be one of them.
	Options    []string
	ExpireTime time.Time
}

// Approval is a tool call that waits to be allowed.
type Approval struct {
	ID string
	// ThreadID and Path are those of the thread that waits, at any depth.
	RunID, ThreadID, Path string
	Tool                  string
	// Arguments are whole, however large. Read them with [Decode].
	Arguments JSON
	// UnreadSteers are messages that the model had not read when it made the call, and that the approver should.
	UnreadSteers []string
	ExpireTime   time.Time
}

// Decision answers an [Approval]. The zero value denies it. The fields after Allow are as in [Note].
type Decision struct {
	Allow     bool
	Arguments any
	Reason    string
	Approver  string
}

// callbackError is the cause with which a callback that failed ends its thread's context.
type callbackError struct{ error }

// responder runs a thread's callbacks beside its reader. Only the reader calls hear.
type responder struct {
	thread     *Thread
	onQuestion func(context.Context, Question) (string, error)
	onApproval func(context.Context, Approval) (Decision, error)
	open       map[string]context.CancelFunc // by the id of the question or approval
	sourceSeq  uint64                        // the last event that a fork copied from its source
}

func (r *responder) hear(event *tenterv1.Event) {
	r.sourceSeq = max(r.sourceSeq, event.GetSpawned().GetSourceSeq())
	// A copied request is history. If it is still needed, the server asks again under a new id.
	if event.GetSeq() <= r.sourceSeq {
		return
	}
	switch kind := event.GetKind().(type) {
	case *tenterv1.Event_QuestionAsked:
		if r.onQuestion != nil {
			r.respond("OnQuestion", event, kind.QuestionAsked.GetQuestionId(), r.ask)
		}
	case *tenterv1.Event_ApprovalRequested:
		if r.onApproval != nil {
			r.respond("OnApproval", event, kind.ApprovalRequested.GetApprovalId(), r.decide)
		}
	case *tenterv1.Event_QuestionSettled:
		r.forget(kind.QuestionSettled.GetQuestionId())
	case *tenterv1.Event_ApprovalSettled:
		r.forget(kind.ApprovalSettled.GetApprovalId())
	}
}

func (r *responder) forget(id string) {
	if cancel := r.open[id]; cancel != nil {
		cancel()
		delete(r.open, id)
	}
}

func (r *responder) respond(
	callback string, event *tenterv1.Event, id string,
	settle func(context.Context, *tenterv1.Event, *tenterv1.Thread) error,
) {
	ctx, cancel := context.WithCancel(r.thread.ctx)
	r.open[id] = cancel
	go func() {
		// This error stands if the callback calls runtime.Goexit.
		err := errors.New("it ended its goroutine")
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
			}
			isLate := ctx.Err() != nil || errors.Is(err, ErrApprovalSettled) || errors.Is(err, ErrQuestionSettled)
			if err != nil && !isLate {
				r.thread.close(callbackError{fmt.Errorf("tenter: %s: %w", callback, err)})
			}
		}()
		if thread, failure := r.waitingThread(ctx, event.GetRunId(), id); thread != nil {
			err = settle(ctx, event, thread)
		} else {
			err = failure
		}
	}()
}

// waitingThread returns nil if the request is settled. It asks the server, since in a replayed history the event that
// settled the request is still to come.
func (r *responder) waitingThread(ctx context.Context, runID, id string) (*tenterv1.Thread, error) {
	view, err := r.thread.client.GetRun(ctx, runID)
	if err != nil {
		return nil, err
	}
	isApproval := func(a *tenterv1.ApprovalRequested) bool { return a.GetApprovalId() == id }
	isQuestion := func(q *tenterv1.QuestionAsked) bool { return q.GetQuestionId() == id }
	for _, t := range view.Threads {
		if slices.ContainsFunc(t.GetApprovals(), isApproval) || slices.ContainsFunc(t.GetQuestions(), isQuestion) {
			return t, nil
		}
	}
	return nil, nil
}

func (r *responder) ask(ctx context.Context, event *tenterv1.Event, _ *tenterv1.Thread) error {
	asked := event.GetQuestionAsked()
	text, err := r.onQuestion(ctx, Question{
		ID: asked.GetQuestionId(), RunID: event.GetRunId(), ThreadID: event.GetThreadId(), Path: event.GetPath(),
		Text: asked.GetQuestion(), Options: slices.Clone(asked.GetOptions()), ExpireTime: asked.GetExpireTime().AsTime(),
	})
	if err == nil {
		_, err = r.thread.client.Answer(ctx, asked.GetQuestionId(), text)
	}
	return err
}

func (r *responder) decide(ctx context.Context, event *tenterv1.Event, thread *tenterv1.Thread) error {
	client, asked := r.thread.client, event.GetApprovalRequested()
	arguments, err := client.wholeArguments(ctx, event.GetThreadId(), asked)
	if err != nil {
		return err
	}
	var unread []string
	for _, steer := range thread.GetUnreadSteers() {
		unread = append(unread, steer.GetMessage())
	}
	decision, err := r.onApproval(ctx, Approval{
		ID: asked.GetApprovalId(), RunID: event.GetRunId(), ThreadID: event.GetThreadId(), Path: event.GetPath(),
		Tool: asked.GetTool(), Arguments: arguments, UnreadSteers: unread, ExpireTime: asked.GetExpireTime().AsTime(),
	})
	if err != nil {
		return err
	}
	note := Note{Reason: decision.Reason, Approver: decision.Approver}
	if decision.Allow {
		note.Arguments = decision.Arguments
		_, err = client.Approve(ctx, asked.GetApprovalId(), note)
	} else {
		_, err = client.Deny(ctx, asked.GetApprovalId(), note)
	}
	return err
}

func (c *Client) wholeArguments(ctx context.Context, threadID string, asked *tenterv1.ApprovalRequested) (JSON, error) {
	if !asked.GetArgumentsCut() {
		return JSON(asked.GetArguments()), nil
	}
	log := c.Watch(ctx, threadID, WatchOptions{AfterSeq: asked.GetCall() - 1, NoFollow: true})
	defer log.Close()
	for update, err := range log.Updates() {
		if err != nil {
			return "", err
		}
		if update.Event.GetSeq() != asked.GetCall() {
			continue
		}
		written, err := c.Resolve(ctx, update.Event.GetToolCall().GetArguments())
		if err != nil {
			return "", err
		}
		// Written anew, so that a key that the model gave twice is there once, with the value that counts.
		var parsed any
		if err := unmarshal(textOf(written), &parsed); err != nil {
			return "", err
		}
		document, err := json.Marshal(parsed)
		return JSON(document), err
	}
	return "", errors.New("the log lacks the tool call that waits for approval")
}
