package tenter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"tenter.example/tenter/tenterv1"
)

// Call is one piece of work for a [Handler].
type Call struct {
	// ID is the same in every attempt, across restarts: a key for your own idempotence.
	ID string
	// Attempt counts from 1.
	Attempt               int
	RunID, ThreadID, Path string
	Labels                map[string]string
	// Principal says whose run it is. Unlike a label, no caller can choose it.
	Principal string
	// Deadline is when the server will cancel the call. It is not the context's, since only the server can tell a
	// call that failed from one whose effect is unknown.
	Deadline time.Time
	Goal     string
	// Inputs are a function's, by blackboard key.
	Inputs map[string]Value
	// Arguments are a tool's. Read them with [Decode].
	Arguments JSON
	// Approved says that a person allowed this call of a tool. Approver names them, and may be empty on a server that
	// has no tokens.
	Approved bool
	Approver string
	// TraceContext has traceparent and tracestate, if the run is traced. So has the handler's context.
	TraceContext map[string]string

	stream *attachStream
	id     attemptID
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	replies map[string][]chan *tenterv1.ModelReply // by key
}

// Failure is an error in Tenter's own terms. If a handler's error is or wraps one, that becomes the call's unchanged.
type Failure struct {
	// Category is, for example, budget, data or dependency.
	Category, Code, Message string
	Details                 []*tenterv1.ErrorDetail
}

func (f *Failure) Error() string { return f.Code + ": " + f.Message }

// Prompt is a question for a model.
type Prompt struct {
	System   string
	Messages []Message
	// Model is an alias or a name. The default is the thread's model.
	Model       string
	Temperature *float64
	// JSON asks for a JSON object.
	JSON bool
}

// Model asks a model, at the run's expense. The key names the question within this call: the same key gets the same
// answer at no cost, also in a later attempt. If the model or the budget refuses, the error is a [*Failure]. It is
// safe for concurrent use.
func (c *Call) Model(ctx context.Context, key string, prompt Prompt) (string, error) {
	if c.stream == nil {
		return "", errors.New("tenter: only a call that came from a server can ask a model")
	}
	question := &tenterv1.ModelCall{
		CallId: c.id.call, Attempt: c.id.attempt, Key: key, System: prompt.System, Messages: prompt.Messages,
		Model: prompt.Model, Temperature: prompt.Temperature, Json: prompt.JSON,
	}
	if err := errors.Join(ctx.Err(), c.ctx.Err(), checkSendable(question)); err != nil {
		return "", err
	}
	answered := make(chan *tenterv1.ModelReply, 1)
	c.mu.Lock()
	c.replies[key] = append(c.replies[key], answered)
	c.mu.Unlock()
	c.stream.send(&tenterv1.AttachRequest{Kind: &tenterv1.AttachRequest_ModelCall{ModelCall: question}})

	select {
	case reply := <-answered:
		if e := reply.GetError(); e != nil {
			return "", &Failure{Category: e.GetCategory(), Code: e.GetCode(), Message: e.GetMessage(), Details: e.GetDetails()}
		}
		return reply.GetText(), nil
	case <-ctx.Done():
		return "", ctx.Err()
	case <-c.ctx.Done():
		return "", c.ctx.Err()
	}
}

func newCall(s *attachStream, r *tenterv1.Call) *Call {
	return &Call{
		ID: r.GetCallId(), Attempt: int(r.GetAttempt()), RunID: r.GetRunId(), ThreadID: r.GetThreadId(), Path: r.GetPath(),
		Labels: r.GetLabels(), Deadline: r.GetDeadline().AsTime(), Goal: r.GetGoal(), Inputs: map[string]Value{},
		Principal: r.GetPrincipal(), Arguments: JSON(r.GetTool().GetArguments()), TraceContext: r.GetTraceContext(),
		Approved: r.GetTool() != nil && r.GetTool().Approver != nil, Approver: r.GetTool().GetApprover(),
		stream: s, id: idOf(r), replies: map[string][]chan *tenterv1.ModelReply{},
	}
}

func (c *Call) hear(reply *tenterv1.ModelReply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, answered := range c.replies[reply.GetKey()] {
		answered <- reply
	}
	delete(c.replies, reply.GetKey())
}

// serve sends the result only once the handler has returned, since that is also what confirms a cancel.
func (c *Call) serve(handler Handler, request *tenterv1.Call, logger *slog.Logger) {
	// This error stands if the handler calls runtime.Goexit.
	result := &tenterv1.CallResult{Error: exception("the handler ended its goroutine")}
	defer func() {
		if p := recover(); p != nil {
			logger.Error("a handler panicked", "name", request.GetName(), "panic", p, "stack", string(debug.Stack()))
			result = &tenterv1.CallResult{Error: exception(fmt.Sprintf("panic: %T: %v", p, p))}
		}
		if err := checkSendable(result); err != nil {
			result = &tenterv1.CallResult{Error: encodeError(err)}
		}
		result.CallId, result.Attempt = c.id.call, c.id.attempt
		c.cancel()
		c.stream.finish(result)
	}()
	output, err := c.invoke(handler, request)
	result = &tenterv1.CallResult{Output: output, Error: encodeError(err)}
}

func (c *Call) invoke(handler Handler, request *tenterv1.Call) (*tenterv1.Data, error) {
	if handler == nil {
		return nil, fmt.Errorf("this worker does not offer %q", request.GetName())
	}
	for _, input := range request.GetInputs() {
		value, err := decodeData(input.GetData())
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", input.GetName(), err)
		}
		c.Inputs[input.GetName()] = value
	}
	output, err := handler(c.ctx, c)
	if err != nil {
		return nil, err
	}
	return encodeData(output)
}

func encodeError(err error) *tenterv1.Error {
	if err == nil {
		return nil
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		return &tenterv1.Error{Category: f.Category, Code: f.Code, Message: f.Message, Details: f.Details}
	}
	return exception(fmt.Sprintf("%T: %v", err, err))
}

func exception(message string) *tenterv1.Error {
	return &tenterv1.Error{Category: "execution", Code: "worker_exception", Message: strings.ToValidUTF8(message, "\uFFFD")}
}
