package tenter

import (
	"cmp"
	"context"
	"crypto/rand"

	"tenter.example/tenter/tenterv1"
)

// ForkOptions say how a fork goes on. The fields after Steers are as in [RerunOptions].
type ForkOptions struct {
	Steers []ForkSteer

	LiveTools                                 bool
	Deltas, CommandOutput, CancelOnDisconnect bool
	RequestID                                 string
	Output                                    any
	OnQuestion                                func(context.Context, Question) (answer string, err error)
	OnApproval                                func(context.Context, Approval) (Decision, error)
}

// ForkSteer is a message for the next model request of a thread that is live where the fork starts.
type ForkSteer struct {
	// Path, such as "lead/writer", defaults to the root's.
	Path    string
	Message string
}

// RerunOptions say how a rerun goes. The fields after LiveTools are as in [Task]. But the schema of the answer and
// Interactive are the source's, so Output is only filled and OnQuestion only answers.
type RerunOptions struct {
	// LiveTools is about tool calls that could have an outside effect. One that the source made too gets the source's
	// result. Any other is denied, unless this is set. Then it is made, under the usual policy and approvals.
	LiveTools bool

	Deltas, CommandOutput, CancelOnDisconnect bool
	RequestID                                 string
	Output                                    any
	OnQuestion                                func(context.Context, Question) (answer string, err error)
	OnApproval                                func(context.Context, Approval) (Decision, error)
}

// Fork starts a new run as another was at its event atSeq, under the config that this source began with. Its events
// before Forked are copies of the source's. The context and the thread are as for [Client.Spawn].
func (c *Client) Fork(ctx context.Context, runID string, atSeq uint64, o ForkOptions) (*Thread, error) {
	request := &tenterv1.ForkRequest{
		RequestId: cmp.Or(o.RequestID, rand.Text()), RunId: runID, AtSeq: atSeq, LiveTools: o.LiveTools,
		Deltas: o.Deltas || o.CommandOutput, CancelOnDisconnect: o.CancelOnDisconnect,
	}
	for _, steer := range o.Steers {
		request.Steers = append(request.Steers, &tenterv1.ForkSteer{Path: steer.Path, Message: steer.Message})
	}
	return start(ctx, c, c.rpc.Fork, request, reading{
		options: WatchOptions{Deltas: o.Deltas, CommandOutput: o.CommandOutput},
		output:  o.Output, onQuestion: o.OnQuestion, onApproval: o.OnApproval,
	})
}

// Rerun runs another run's spawn again under today's config. A model call that this source made too gets the recorded
// answer, which has no deltas. The context and the thread are as for [Client.Spawn].
func (c *Client) Rerun(ctx context.Context, runID string, o RerunOptions) (*Thread, error) {
	request := &tenterv1.RerunRequest{
		RequestId: cmp.Or(o.RequestID, rand.Text()), RunId: runID, LiveTools: o.LiveTools,
		Deltas: o.Deltas || o.CommandOutput, CancelOnDisconnect: o.CancelOnDisconnect,
	}
	return start(ctx, c, c.rpc.Rerun, request, reading{
		options: WatchOptions{Deltas: o.Deltas, CommandOutput: o.CommandOutput},
		output:  o.Output, onQuestion: o.OnQuestion, onApproval: o.OnApproval,
	})
}
