package tenter_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"tenter.example/tenter"
	"tenter.example/tenter/tenterv1"
)

func nextChange(changes *tenter.RunChanges) (run *tenterv1.Run, err error) {
	for run, err = range changes.Runs() {
		break
	}
	return run, err
}

func TestRunComesWhenItBeginsAndWhenItEnds(t *testing.T) {
	ctx, client := t.Context(), startServer(t, scenario).client()
	changes := must(client.WatchRuns(ctx, tenter.RunFilter{}))(t)
	thread := must(client.Spawn(ctx, stalled))(t)
	run := must(nextChange(changes))(t)
	equal(t, run.GetRunId(), thread.ID())
	equal(t, run.GetEndTime() == nil, true)

	must(thread.Cancel(ctx, ""))(t)
	for run.GetState() != tenterv1.RunState_RUN_STATE_ENDED {
		run = must(nextChange(changes))(t)
	}
	equal(t, run.GetOutcome(), tenterv1.Outcome_OUTCOME_CANCELLED)
}

func TestWatchRunsHasTheFiltersOfListRuns(t *testing.T) {
	ctx, client := t.Context(), startServer(t, scenario).client()
	labels := map[string]string{"team": "a"}
	filter := tenter.RunFilter{Outcome: tenterv1.Outcome_OUTCOME_OK, Labels: labels, SpawnedAfter: time.Unix(1, 0)}
	changes := must(client.WatchRuns(ctx, filter))(t)
	must(client.Run(ctx, tenter.Task{Goal: "Count"}))(t)
	wanted := must(client.Run(ctx, tenter.Task{Goal: "Count", Labels: labels}))(t).RunID

	run := must(nextChange(changes))(t)
	equal(t, run.GetRunId(), wanted)
	equal(t, run.GetState(), tenterv1.RunState_RUN_STATE_ENDED)
	equal(t, runIDs(t, client, filter), []string{wanted})
	contains(t, errorOf(client.WatchRuns(ctx, tenter.RunFilter{PageSize: 1})).Error(), "PageSize")
}

func TestOpeningIsTriedAgainAndALaterBreakIsAnError(t *testing.T) {
	ctx, proxy := t.Context(), startProxy(t, "127.0.0.1", startServer(t, scenario))
	client := connect(t, proxy.connection())
	runIDs(t, client, tenter.RunFilter{})
	proxy.isDeaf.Store(true)
	opened := background(func() (*tenter.RunChanges, error) {
		return client.WatchRuns(ctx, tenter.RunFilter{SessionID: "marker"})
	})
	until(t, func() bool { return proxy.hasCarried([]byte("marker")) })
	proxy.cut()
	changes := must(opened())(t)

	proxy.cut()
	for range 2 {
		equal(t, asError(t, errorOf(nextChange(changes))).Code, codes.Unavailable)
	}
}

func TestWatchRunsReturnsItsRefusal(t *testing.T) {
	tokens := filepath.Join(t.TempDir(), "tokens.yaml")
	check(t, os.WriteFile(tokens, []byte("tokens: [{principal: ada, token: ada-0123456789abcdef, may: [call]}]"), 0o600))
	client := startServer(t, scenario, "--tokens", tokens).client()
	is(t, errorOf(client.WatchRuns(t.Context(), tenter.RunFilter{})), tenter.ErrBadToken)
}

func TestClosingOrCancellingEndsTheChanges(t *testing.T) {
	client := startServer(t, scenario).client()
	ctx, cancel := context.WithCancel(t.Context())
	watch := func(ctx context.Context) *tenter.RunChanges {
		return must(client.WatchRuns(ctx, tenter.RunFilter{}))(t)
	}
	closed, cancelled, orphaned := watch(t.Context()), watch(ctx), watch(t.Context())

	closed.Close()
	is(t, errorOf(nextChange(closed)), tenter.ErrClosed)
	cancel()
	is(t, errorOf(nextChange(cancelled)), context.Canceled)
	client.Close()
	is(t, errorOf(nextChange(orphaned)), tenter.ErrClosed)
}
