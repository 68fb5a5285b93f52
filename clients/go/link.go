package tenter

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"tenter.example/tenter/tenterv1"
)

const attachWait = 20 * time.Second

var errNoAnswer = errors.New("the server did not answer")

// link keeps a worker attached to one address.
type link struct {
	offers *offers
	logger *slog.Logger

	backoff       backoff
	renewals      renewals
	lastComplaint string
	handlers      sync.WaitGroup // including those of streams that broke
}

// run returns once its handlers have. The end of wanted drains it, and the end of ctx also cancels its calls. An error
// means that trying again would not help.
func (l *link) run(ctx, wanted context.Context, e *endpoint, address string) error {
	conn, err := e.dialAddress(address)
	if err != nil {
		return err
	}
	defer l.handlers.Wait()
	defer conn.Close()
	for ; wanted.Err() == nil; sleep(wanted, l.backoff.next()) {
		err := fromStatus(unfinished(l.attach(ctx, wanted, tenterv1.NewWorkerServiceClient(conn))))
		if errors.Is(err, ErrTokenExpired) {
			if _, ok := l.renewals.next(e.hasTokenSource); !ok {
				return err
			}
			l.logger.Info("the token has expired; attaching with a new one")
			l.backoff = backoff{}
			continue
		}
		if isFatal(err) {
			return err
		}
		// A trouble is logged once, however long it lasts.
		if wanted.Err() == nil && err.Error() != l.lastComplaint {
			l.lastComplaint = err.Error()
			l.logger.Warn("not attached, and trying again", "error", err)
		}
	}
	return nil
}

func isFatal(err error) bool {
	return errors.Is(err, ErrUnknownWorker) || errors.Is(err, ErrInvalidField) ||
		errors.Is(err, ErrBadToken) || errors.Is(err, ErrNotPermitted)
}

// attach serves one stream, and returns what ended it.
func (l *link) attach(ctx, wanted context.Context, rpc tenterv1.WorkerServiceClient) error {
	// The calls' contexts derive from this one, so they stop with the stream.
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	timer := time.AfterFunc(attachWait, func() { hangUp(errNoAnswer) })
	defer timer.Stop()

	// Until the announcement is sent there is nothing to drain.
	keepDialling := context.AfterFunc(wanted, func() { hangUp(nil) })
	stream, err := rpc.Attach(ctx)
	keepDialling()
	if err != nil {
		return err
	}
	s := &attachStream{stream: stream, open: map[attemptID]*Call{}}
	s.send(&tenterv1.AttachRequest{Kind: &tenterv1.AttachRequest_Announce{Announce: l.offers.announcement}})
	defer context.AfterFunc(wanted, func() {
		s.send(&tenterv1.AttachRequest{Kind: &tenterv1.AttachRequest_Drain{Drain: &tenterv1.Drain{}}})
	})()

	for {
		response, err := stream.Recv()
		if err != nil {
			if context.Cause(ctx) == errNoAnswer {
				return errNoAnswer
			}
			return err
		}
		switch kind := response.GetKind().(type) {
		case *tenterv1.AttachResponse_Attached:
			timer.Stop()
			l.backoff, l.renewals, l.lastComplaint = backoff{}, 0, ""
			l.logger.Info("attached")
		case *tenterv1.AttachResponse_Call:
			call := s.begin(ctx, kind.Call)
			l.handlers.Go(func() { call.serve(l.offers.handler(kind.Call), kind.Call, l.logger) })
		case *tenterv1.AttachResponse_Cancel:
			if call := s.find(kind.Cancel); call != nil {
				call.cancel()
			}
		case *tenterv1.AttachResponse_ModelReply:
			if call := s.find(kind.ModelReply); call != nil {
				call.hear(kind.ModelReply)
			}
		case *tenterv1.AttachResponse_Drain:
			l.logger.Info("the server is shutting down")
		case *tenterv1.AttachResponse_Notice:
			l.logger.Warn(kind.Notice.GetMessage(), "reason", kind.Notice.GetReason())
		}
	}
}
