package tenter

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"tenter.example/tenter/tenterv1"
)

type (
	unaryMethod[In, Out any]  = func(context.Context, *In, ...grpc.CallOption) (*Out, error)
	streamMethod[In, Out any] = func(context.Context, *In, ...grpc.CallOption) (grpc.ServerStreamingClient[Out], error)
)

func unary[In, Out any](ctx context.Context, c *Client, method unaryMethod[In, Out], request *In) (*Out, error) {
	return retry(ctx, c, request, func(ctx context.Context, _ *patience) (*Out, error) { return method(ctx, request) })
}

// collect returns all responses of one attempt, so that pieces of two are never mixed.
func collect[In, Out any](ctx context.Context, c *Client, method streamMethod[In, Out], request *In) ([]*Out, error) {
	return retry(ctx, c, request, func(ctx context.Context, _ *patience) ([]*Out, error) {
		stream, err := method(ctx, request)
		if err != nil {
			return nil, unfinished(err)
		}
		var all []*Out
		for {
			response, err := stream.Recv()
			if err == io.EOF {
				return all, nil
			} else if err != nil {
				return nil, err
			}
			all = append(all, response)
		}
	})
}

// remove makes a request that deletes something, and so is refused if it is repeated.
func remove[In, Out any](ctx context.Context, c *Client, method unaryMethod[In, Out], request *In, notFound Reason) error {
	wasCutOff := false
	_, err := retry(ctx, c, request, func(ctx context.Context, _ *patience) (*Out, error) {
		response, err := method(ctx, request)
		// An attempt whose answer was lost may have deleted it.
		wasCutOff = wasCutOff || isTransient(fromStatus(err))
		if wasCutOff && errors.Is(fromStatus(err), notFound) {
			return nil, nil
		}
		return response, err
	})
	return err
}

// command sends a request until its stream has brought the event that is wanted.
func command[In any](
	ctx context.Context, c *Client, method streamMethod[In, tenterv1.Update], request *In, wanted func(*tenterv1.Event) bool,
) (*tenterv1.Event, error) {
	return retry(ctx, c, request, func(ctx context.Context, p *patience) (*tenterv1.Event, error) {
		stream, err := method(ctx, request)
		if err != nil {
			return nil, unfinished(err)
		}
		for {
			update, err := stream.Recv()
			switch {
			case err != nil:
				return nil, unfinished(err)
			case update.GetHeartbeat() != nil:
				p.reset()
			case wanted(update.GetEvent()):
				return update.GetEvent(), nil
			}
		}
	})
}
