package tenter

import (
	"context"
	"errors"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"tenter.example/tenter/tenterv1"
)

// RunChanges is a stream of runs as they change. It has no cursor, so unlike a [Thread] it does not reconnect.
//
// Runs is for one goroutine at a time. Close may be called from any.
type RunChanges struct {
	client *Client
	ctx    context.Context
	close  context.CancelCauseFunc
	stream grpc.ServerStreamingClient[tenterv1.WatchRunsResponse]
	err    error
}

// WatchRuns follows the runs that match the filter as they are after a change: when one is spawned, starts, begins or
// ceases to wait for a person, or ends. It returns once no later change can be missed, so call ListRuns next for the
// past. The context also governs all reading. Close the result when you are done with it.
func (c *Client) WatchRuns(ctx context.Context, f RunFilter) (*RunChanges, error) {
	if f.PageSize != 0 {
		return nil, errors.New("tenter: WatchRuns has no pages, so it takes no PageSize")
	}
	request := &tenterv1.WatchRunsRequest{
		State: f.State, Labels: f.Labels, SessionId: f.SessionID, PendingApproval: f.PendingApproval,
		Profile: f.Profile, Outcome: f.Outcome, ConfigHash: f.ConfigHash, ConversationId: f.ConversationID,
		SpawnedAfter: timestampOrNil(f.SpawnedAfter), SpawnedBefore: timestampOrNil(f.SpawnedBefore),
		Principal: f.Principal,
	}
	// Nothing is promised before the first heartbeat, so up to there it is safe to try again. The stream outlasts its
	// attempt, and so cannot use that context.
	return retry(ctx, c, request, func(context.Context, *patience) (*RunChanges, error) {
		changes := &RunChanges{client: c}
		changes.ctx, changes.close = context.WithCancelCause(ctx)
		if err := changes.open(request); err != nil {
			changes.Close()
			return nil, unfinished(err)
		}
		return changes, nil
	})
}

// Runs yields a run for each change, and ends only with an error. Changes may then have been missed, so watch and list
// again. After a loop that is left early, the next one goes on from there.
func (r *RunChanges) Runs() iter.Seq2[*tenterv1.Run, error] {
	return func(yield func(*tenterv1.Run, error) bool) {
		for r.err == nil {
			response, err := r.stream.Recv()
			// Changes that had arrived can be read even after the context has ended.
			if err != nil || r.ctx.Err() != nil {
				r.err = r.explain(err)
				r.Close()
			} else if run := response.GetRun(); run != nil && !yield(run, nil) {
				return
			}
		}
		yield(nil, r.err)
	}
}

// Close hangs up. Runs then yields [ErrClosed].
func (r *RunChanges) Close() { r.close(ErrClosed) }

func (r *RunChanges) open(request *tenterv1.WatchRunsRequest) (err error) {
	if r.stream, err = r.client.rpc.WatchRuns(r.ctx, request); err != nil {
		return err
	}
	for {
		if response, err := r.stream.Recv(); err != nil || response.GetHeartbeat() != nil {
			return err
		}
	}
}

func (r *RunChanges) explain(err error) error {
	switch {
	case context.Cause(r.ctx) == ErrClosed, r.client.conn.GetState() == connectivity.Shutdown:
		return ErrClosed
	case r.ctx.Err() != nil:
		return r.ctx.Err()
	}
	return fromStatus(unfinished(err))
}
