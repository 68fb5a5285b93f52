package tenter

import (
	"context"
	"iter"
)

// Reply follows the run that one message began.
//
// Text and Result are for one goroutine at a time. The other methods may be called from any.
type Reply struct {
	thread  *Thread
	isTyped bool
	text    answerText
}

// RunID returns the id of the run, and of its root.
func (r *Reply) RunID() string { return r.thread.ID() }

// Text yields the text that is meant for the user, each piece once. An error is the last thing yielded. A run that
// fails just ends the loop, so look at Result. After a loop that is left early, the next one goes on from there.
func (r *Reply) Text() iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for update, err := range r.thread.Updates() {
			var text string
			if err == nil {
				text, err = r.read(update)
			}
			if err != nil {
				yield("", err)
				return
			}
			if text != "" && !yield(text, nil) {
				return
			}
		}
	}
}

// Result skips the remaining text, and is then [Thread.Result].
func (r *Reply) Result() (*Result, error) { return r.thread.Result() }

// Steer is [Client.Steer] for the run's root.
func (r *Reply) Steer(ctx context.Context, s Steering) (delivered bool, err error) {
	return r.thread.Steer(ctx, s)
}

// Cancel is [Client.Cancel] for the run's root.
func (r *Reply) Cancel(ctx context.Context, reason string) (*Result, error) {
	return r.thread.Cancel(ctx, reason)
}

// Close is [Thread.Close].
func (r *Reply) Close() { r.thread.Close() }

func (r *Reply) read(update Update) (string, error) {
	client, ctx, event := r.thread.client, r.thread.ctx, update.Event
	switch result := event.GetLlmResult(); {
	case update.Delta != nil:
		return r.text.delta(update.Delta), nil
	case ends(event, r.RunID()):
		output, err := client.Resolve(ctx, event.GetEnded().GetResult().GetOutput())
		if err != nil {
			return "", err
		}
		return r.text.end(output), nil
	case r.text.follows(result.GetCall()) && result.GetError() == nil:
		said, err := client.Resolve(ctx, result.GetText())
		if err != nil {
			return "", err
		}
		return r.text.result(event.GetThreadId(), textOf(said)), nil
	case !r.isTyped:
		// A model may take several tries to fit a schema, and only the last is the answer.
		r.text.note(event)
	}
	return "", nil
}
