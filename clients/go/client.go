package tenter

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"tenter.example/tenter/tenterv1"
)

// Client calls a Tenter server. It is safe for concurrent use.
//
// A call whose context ends returns the context's error. What the server has begun goes on.
type Client struct {
	// Patience is how long a call keeps trying while the server is away. It starts at one minute, and 0 tries once.
	// Set it before the first call.
	Patience time.Duration

	conn           *grpc.ClientConn
	rpc            tenterv1.AgentServiceClient
	hasTokenSource bool
}

// NewClient checks the settings. The connection is made on first use.
func NewClient(connection Connection) (*Client, error) {
	endpoint, err := connection.endpoint()
	if err != nil {
		return nil, err
	}
	conn, err := endpoint.dial()
	if err != nil {
		return nil, fmt.Errorf("tenter: %w", err)
	}
	return &Client{
		Patience: time.Minute, conn: conn, rpc: tenterv1.NewAgentServiceClient(conn), hasTokenSource: endpoint.hasTokenSource,
	}, nil
}

// Close closes the connection. Open calls return [ErrClosed].
func (c *Client) Close() error { return c.conn.Close() }

// Run starts a thread and waits for its result.
func (c *Client) Run(ctx context.Context, task Task) (*Result, error) {
	thread, err := c.Spawn(ctx, task)
	if err != nil {
		return nil, err
	}
	defer thread.Close()
	return thread.Result()
}

// Spawn starts a thread, and returns once it exists. The context also governs all reading of the thread, which you
// should close when you are done with it.
func (c *Client) Spawn(ctx context.Context, task Task) (*Thread, error) {
	request, err := task.request()
	if err != nil {
		return nil, err
	}
	// It may be sent again after this returns, when the caller is free to change its maps and slices.
	return start(ctx, c, c.rpc.Spawn, proto.CloneOf(request), reading{
		options: WatchOptions{Deltas: task.Deltas, CommandOutput: task.CommandOutput},
		output:  task.Output, onQuestion: task.OnQuestion, onApproval: task.OnApproval,
	})
}

// WatchOptions say which updates to watch.
type WatchOptions struct {
	// AfterSeq is the number of the last event that you have seen.
	AfterSeq uint64
	// Deltas also streams model text as it is written.
	Deltas bool
	// NoFollow stops after the events that exist now.
	NoFollow bool
	// CommandOutput also streams what `shell` calls and checks print, with or without Deltas.
	CommandOutput bool
}

// Watch follows a thread: its history, then live. Nothing is sent until it is read. Close it when you are done.
func (c *Client) Watch(ctx context.Context, threadID string, options WatchOptions) *Thread {
	return c.newThread(ctx, threadID, options)
}

// Steering is a message for a running thread.
type Steering struct {
	Message string
	// Interrupt abandons the answer that the model is writing, and asks again.
	Interrupt bool
	// RequestID is random by default.
	RequestID string
}

// Steer sends a message to a thread, and waits until a model has answered it or the thread ends without that.
func (c *Client) Steer(ctx context.Context, threadID string, s Steering) (delivered bool, err error) {
	request := &tenterv1.SteerRequest{
		RequestId: cmp.Or(s.RequestID, rand.Text()), ThreadId: threadID, Message: s.Message, Interrupt: s.Interrupt,
	}
	event, err := command(ctx, c, c.rpc.Steer, request, func(e *tenterv1.Event) bool { return e.GetSteerSettled() != nil })
	return event.GetSteerSettled().GetDelivered(), err
}

// Cancel stops a thread and all below it, and returns once they have stopped. A thread that has ended keeps its result.
func (c *Client) Cancel(ctx context.Context, threadID, reason string) (*Result, error) {
	request := &tenterv1.CancelRequest{ThreadId: threadID, Reason: reason}
	event, err := command(ctx, c, c.rpc.Cancel, request, func(e *tenterv1.Event) bool { return ends(e, threadID) })
	if err != nil {
		return nil, err
	}
	return c.result(ctx, event)
}

// Note goes with the answer to an approval request.
type Note struct {
	// Reason is told to the model.
	Reason string
	// Approver says who decided, for the log.
	Approver string
	// Arguments, for Approve, replace all the call's arguments. They are marshalled as JSON, and must fit the tool's
	// schema. The model is told.
	Arguments any
}

// Approve allows the tool call of an ApprovalRequested event.
func (c *Client) Approve(ctx context.Context, approvalID string, note Note) (*tenterv1.ApprovalSettled, error) {
	return c.settle(ctx, approvalID, tenterv1.Decision_DECISION_ALLOW, note)
}

// Deny denies the tool call of an ApprovalRequested event.
func (c *Client) Deny(ctx context.Context, approvalID string, note Note) (*tenterv1.ApprovalSettled, error) {
	return c.settle(ctx, approvalID, tenterv1.Decision_DECISION_DENY, note)
}

func (c *Client) settle(ctx context.Context, id string, d tenterv1.Decision, n Note) (*tenterv1.ApprovalSettled, error) {
	request := &tenterv1.ApproveRequest{ApprovalId: id, Decision: d, Reason: n.Reason, Approver: n.Approver}
	if n.Arguments != nil {
		document, err := json.Marshal(n.Arguments)
		if err != nil {
			return nil, fmt.Errorf("tenter: Arguments: %w", err)
		}
		request.Arguments = string(document)
	}
	response, err := unary(ctx, c, c.rpc.Approve, request)
	return response.GetSettled(), err
}

// Answer answers the question of a QuestionAsked event.
func (c *Client) Answer(ctx context.Context, questionID, text string) (*tenterv1.QuestionSettled, error) {
	response, err := unary(ctx, c, c.rpc.Answer, &tenterv1.AnswerRequest{QuestionId: questionID, Text: text})
	return response.GetSettled(), err
}

// Accept merges an ended run's change, named by Change.Tree of its result. Look at State: it may be in conflict.
func (c *Client) Accept(ctx context.Context, runID, tree string) (*tenterv1.Change, error) {
	response, err := unary(ctx, c, c.rpc.Accept, &tenterv1.AcceptRequest{RunId: runID, Tree: tree})
	return response.GetChange(), err
}

// Revert takes a run's merged change out of the folder again, and keeps the edits that were made there since. Look at
// State: after a conflict it is still merged.
func (c *Client) Revert(ctx context.Context, runID string) (*tenterv1.Change, error) {
	response, err := unary(ctx, c, c.rpc.Revert, &tenterv1.RevertRequest{RunId: runID})
	return response.GetChange(), err
}

// SetPolicy replaces the thread's own layer of policy, or removes it if policy is nil. It returns its event's number.
func (c *Client) SetPolicy(ctx context.Context, threadID string, policy *Policy) (seq uint64, err error) {
	request := &tenterv1.SetPolicyRequest{ThreadId: threadID, Policy: policy.message()}
	response, err := unary(ctx, c, c.rpc.SetPolicy, request)
	return response.GetSeq(), err
}

// DeleteRun deletes an ended or parked run and all that it stored.
func (c *Client) DeleteRun(ctx context.Context, runID string) error {
	return remove(ctx, c, c.rpc.DeleteRun, &tenterv1.DeleteRunRequest{RunId: runID}, ErrRunNotFound)
}

// DeleteConversation deletes every run of a conversation. All must have ended.
func (c *Client) DeleteConversation(ctx context.Context, conversationID string, o ConversationCallOptions) error {
	request := &tenterv1.DeleteConversationRequest{ConversationId: conversationID, Principal: o.Principal}
	return remove(ctx, c, c.rpc.DeleteConversation, request, ErrConversationNotFound)
}
