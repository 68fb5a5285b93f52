package tenter

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"

	"tenter.example/tenter/tenterv1"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
	maxRenewals  = 3
)

// backoff gives pauses that double, with jitter so that clients do not all return at once.
type backoff struct{ last time.Duration }

func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, firstPause), longestPause)
	return b.last/2 + rand.N(b.last/2)
}

// sleep returns early if ctx ends.
func sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
}

// renewals counts the expiries since a token last worked, so that a source which has no fresh one is given up on.
type renewals int

// next gives the pause before the try with a new token, if there will be one.
func (r *renewals) next(hasTokenSource bool) (pause time.Duration, ok bool) {
	*r++
	return time.Duration(*r) * firstPause, hasTokenSource && *r <= maxRenewals
}

// patience decides whether a failed call is made again: for the client's Patience from the first of a row of failures.
type patience struct {
	client   *Client
	giveUpAt time.Time
	backoff  backoff
	renewals renewals
	// waitsForRoom also tries again while there is no room to wake a sleeping run.
	waitsForRoom bool
}

// waitToRetry returns nil when it is time to try again, or else the error for the caller.
func (p *patience) waitToRetry(ctx context.Context, err error) error {
	if p.giveUpAt.IsZero() {
		p.giveUpAt = time.Now().Add(p.client.Patience)
	}
	err = fromStatus(err)
	refusal, _ := errors.AsType[*Error](err)
	left := time.Until(p.giveUpAt)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case p.client.conn.GetState() == connectivity.Shutdown:
		return ErrClosed
	case errors.Is(err, ErrTokenExpired):
		pause, ok := p.renewals.next(p.client.hasTokenSource)
		if !ok {
			return err
		}
		p.giveUpAt = time.Time{}
		sleep(ctx, pause)
	case left > 0 && isTransient(err):
		sleep(ctx, min(p.backoff.next(), left))
	case left > 0 && p.waitsForRoom && refusal != nil && refusal.Reason == ErrTooManyRuns:
		sleep(ctx, min(max(p.backoff.next(), refusal.RetryAfter), left))
	default:
		return err
	}
	return ctx.Err()
}

// reset notes that the server has answered, so that the next failure is the first of a row.
func (p *patience) reset() { *p = patience{client: p.client, waitsForRoom: p.waitsForRoom} }

// wakes picks the requests that wake a sleeping run. They wait for room to do so, since a refusal would lose what a
// person has said.
func wakes(request any) bool {
	switch request.(type) {
	case *tenterv1.SteerRequest, *tenterv1.ApproveRequest, *tenterv1.AnswerRequest, *tenterv1.SetPolicyRequest:
		return true
	}
	return false
}

func isTransient(err error) bool {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return false
	}
	switch e.Code {
	case codes.Unavailable:
		return true
	case codes.Canceled, codes.DeadlineExceeded, codes.Internal, codes.Unknown:
		// Without a reason, this is a reset stream, or a proxy that lost the server or tired of the call. Only the
		// wording tells that from a request that cannot be encoded.
		return e.Reason == "" && !strings.Contains(e.Message, "error while marshaling")
	}
	return false
}

// unfinished is the error of a stream that should have brought more. A proxy that shuts down may close it OK.
func unfinished(err error) error {
	if err == io.EOF {
		return &Error{Code: codes.Unavailable, Message: "the stream closed before its last message"}
	}
	return err
}

// retry makes attempts until one succeeds or patience runs out. Each has a context that ends with it.
func retry[T any](
	ctx context.Context, c *Client, request any, attempt func(context.Context, *patience) (T, error),
) (T, error) {
	p := &patience{client: c, waitsForRoom: wakes(request)}
	for {
		attemptCtx, cancel := context.WithCancel(ctx)
		answer, err := attempt(attemptCtx, p)
		cancel()
		if err == nil {
			return answer, nil
		}
		if err := p.waitToRetry(ctx, err); err != nil {
			var none T
			return none, err
		}
	}
}
