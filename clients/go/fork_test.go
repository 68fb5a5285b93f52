package tenter_test

import (
	"context"
	"errors"
	"testing"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"tenter.example/tenter"
	"tenter.example/tenter/tenterv1"
)

// way makes a run from the one that has the event.
type way func(context.Context, *tenter.Client, *tenterv1.Event, tenter.RerunOptions) (*tenter.Thread, error)

func bothWays(t *testing.T, test func(*testing.T, way)) {
	t.Run("Fork", func(t *testing.T) {
		test(t, func(ctx context.Context, c *tenter.Client, e *tenterv1.Event, o tenter.RerunOptions) (*tenter.Thread, error) {
			return c.Fork(ctx, e.RunId, e.Seq, tenter.ForkOptions{
				LiveTools: o.LiveTools, Deltas: o.Deltas, CommandOutput: o.CommandOutput, CancelOnDisconnect: o.CancelOnDisconnect,
				RequestID: o.RequestID, Output: o.Output, OnQuestion: o.OnQuestion, OnApproval: o.OnApproval,
			})
		})
	})
	t.Run("Rerun", func(t *testing.T) {
		test(t, func(ctx context.Context, c *tenter.Client, e *tenterv1.Event, o tenter.RerunOptions) (*tenter.Thread, error) {
			return c.Rerun(ctx, e.RunId, o)
		})
	})
}

// spawnTo starts a source, and returns its first event of a kind.
func spawnTo(t *testing.T, client *tenter.Client, task tenter.Task, kind string) *tenterv1.Event {
	t.Helper()
	return firstOf(t, must(client.Spawn(t.Context(), task))(t), kind)
}

func allow(context.Context, tenter.Approval) (tenter.Decision, error) {
	return tenter.Decision{Allow: true}, nil
}

func TestForkCopiesItsSourceAndGoesOnWithASteer(t *testing.T) {
	ctx, desk := t.Context(), startDesk(t)
	ended := spawnTo(t, desk.Client, tenter.Task{Goal: "Hi"}, "ended")
	steers := []tenter.ForkSteer{{Message: "Be brief."}, {Path: "helper", Message: "Be kind."}}
	fork := must(desk.Fork(ctx, ended.RunId, ended.Seq, tenter.ForkOptions{Steers: steers, Deltas: true}))(t)

	equal(t, liveText(t, fork), [2]string{greeting, ""})
	log := must(readTo(desk.Watch(ctx, fork.ID(), tenter.WatchOptions{}), ""))(t)
	log.checkWhole(t)
	run := must(desk.GetRun(ctx, fork.ID()))(t).Run
	equal(t, []any{run.SourceRunId, run.SourceSeq + 1}, []any{ended.RunId, log.of("forked")[0].Seq})
	equal(t, len(log.of("llm_result")), 2)
	for _, steer := range steers {
		contains(t, desk.lastPrompt(t, fork.ID()), steer.Message)
	}
	equal(t, must(desk.GetRun(ctx, ended.RunId))(t).LastSeq, ended.Seq)
}

func TestRerunAsksNoModelAndCallsNoToolAgain(t *testing.T) {
	ctx, desk := t.Context(), startDesk(t)
	source := must(desk.Run(ctx, refunding(allow)))(t)
	rerun := must(desk.Rerun(ctx, source.RunID, tenter.RerunOptions{
		OnApproval: func(context.Context, tenter.Approval) (tenter.Decision, error) {
			return tenter.Decision{}, errors.New("it was asked")
		},
	}))(t)

	log := must(readTo(rerun, ""))(t)
	var texts []tenter.Value
	for _, event := range log.of("llm_result") {
		equal(t, event.GetLlmResult().Reused, true)
		texts = append(texts, must(desk.Resolve(ctx, event.GetLlmResult().Text))(t))
	}
	equal(t, texts, []tenter.Value{tenter.Text("One moment."), tenter.Text("Done.")})
	equal(t, log.of("tool_result")[0].GetToolResult().Reused, true)
	equal(t, len(desk.refunds()), 1)
	outputIs(t, must(rerun.Result())(t), tenter.Text("Done."))
	run := must(desk.GetRun(ctx, rerun.ID()))(t).Run
	equal(t, run.SourceRunId, source.RunID)
	equal(t, run.GetUsage().GetLlmCalls(), 0)
}

func TestCopiedApprovalReachesNoCallbackAndIsAskedAgain(t *testing.T) {
	desk, shown := startDesk(t), make(chan tenter.Approval, 2)
	waiting := spawnTo(t, desk.Client, refunding(nil), "approval_requested")
	options := tenter.ForkOptions{LiveTools: true, OnApproval: deciding(tenter.Decision{Allow: true}, shown).OnApproval}
	fork := must(desk.Fork(t.Context(), waiting.RunId, waiting.Seq, options))(t)

	requests := must(readTo(fork, ""))(t).of("approval_requested")
	equal(t, []any{len(requests), requests[0].Seq, len(shown)}, []any{2, waiting.Seq, 1})
	copied, fresh := requests[0].GetApprovalRequested().ApprovalId, requests[1].GetApprovalRequested().ApprovalId
	equal(t, copied == fresh, false)
	equal(t, (<-shown).ID, fresh)
	equal(t, runIDs(t, desk.Client, tenter.RunFilter{PendingApproval: true}), []string{waiting.RunId})
}

func TestOnlyTheNewRunsOwnQuestionReachesTheCallback(t *testing.T) {
	bothWays(t, func(t *testing.T, start way) {
		desk, asked := startDesk(t), make(chan string, 2)
		waiting := spawnTo(t, desk.Client, tenter.Task{Goal: "Pick a colour", Interactive: true}, "question_asked")
		thread := must(start(t.Context(), desk.Client, waiting, tenter.RerunOptions{
			OnQuestion: func(_ context.Context, q tenter.Question) (string, error) {
				asked <- q.ID
				return "Mauve.", nil
			},
		}))(t)

		questions := must(readTo(thread, ""))(t).of("question_asked")
		equal(t, len(asked), 1)
		equal(t, <-asked, questions[len(questions)-1].GetQuestionAsked().QuestionId)
		contains(t, desk.lastPrompt(t, thread.ID()), "Mauve.")
	})
}

func TestCallThatTheSourceHasNotMadeNeedsLiveTools(t *testing.T) {
	bothWays(t, func(t *testing.T, start way) {
		desk := startDesk(t)
		waiting := spawnTo(t, desk.Client, refunding(nil), "approval_requested")
		status := func(liveTools bool) tenterv1.ToolStatus {
			thread := must(start(t.Context(), desk.Client, waiting, tenter.RerunOptions{LiveTools: liveTools, OnApproval: allow}))(t)
			return firstOf(t, thread, "tool_result").GetToolResult().Status
		}
		equal(t, status(false), tenterv1.ToolStatus_TOOL_STATUS_DENIED)
		equal(t, len(desk.refunds()), 0)
		equal(t, status(true), tenterv1.ToolStatus_TOOL_STATUS_OK)
		equal(t, len(desk.refunds()), 1)
	})
}

func TestForkOrRerunFillsOutput(t *testing.T) {
	bothWays(t, func(t *testing.T, start way) {
		ctx, client := t.Context(), startServer(t, support).client()
		ended := spawnTo(t, client, tenter.Task{Goal: "Rate", Profile: "rater"}, "ended")
		var rating struct{ Serious bool }
		contains(t, errorOf(start(ctx, client, ended, tenter.RerunOptions{Output: rating})).Error(), "must point to a variable")
		equal(t, runIDs(t, client, tenter.RunFilter{}), []string{ended.RunId})

		must(must(start(ctx, client, ended, tenter.RerunOptions{Output: &rating}))(t).Result())(t)
		equal(t, rating.Serious, true)
	})
}

func TestForkOrRerunStreamsWhatACheckPrints(t *testing.T) {
	bothWays(t, func(t *testing.T, start way) {
		client := writerIn(t, t.TempDir())
		task := tenter.Task{Goal: "Write", Checks: printNote, Policy: &tenter.Policy{Ask: []string{"write_file"}}}
		waiting := spawnTo(t, client, task, "approval_requested")
		thread := must(start(t.Context(), client, waiting, tenter.RerunOptions{CommandOutput: true, OnApproval: allow}))(t)
		equal(t, liveText(t, thread), [2]string{"", "Noted.\n"})
	})
}

func TestRefusedForkOrRerunHasItsReasonAndStartsNoRun(t *testing.T) {
	ctx, client := t.Context(), startServer(t, scenario).client()
	ended := spawnTo(t, client, tenter.Task{Goal: "Count"}, "ended")
	_, err := client.Fork(ctx, ended.RunId, ended.Seq+1, tenter.ForkOptions{})
	is(t, err, tenter.ErrSeqPastEnd)
	equal(t, asError(t, err).Code, codes.OutOfRange)
	astray := tenter.ForkOptions{Steers: []tenter.ForkSteer{{Path: "quick/nobody", Message: "Hello"}}}
	is(t, errorOf(client.Fork(ctx, ended.RunId, ended.Seq, astray)), tenter.ErrThreadNotFound)
	check(t, client.DeleteRun(ctx, ended.RunId))
	is(t, errorOf(client.Rerun(ctx, ended.RunId, tenter.RerunOptions{})), tenter.ErrRunNotFound)
	equal(t, len(runIDs(t, client, tenter.RunFilter{})), 0)
}

func TestForkOrRerunHappensOnceAndResumesWithAWatch(t *testing.T) {
	bothWays(t, func(t *testing.T, start way) {
		ctx, server := t.Context(), startServer(t, scenario)
		proxy := startProxy(t, "127.0.0.1", server)
		direct, client := server.client(), connect(t, proxy.connection())
		countRuns := func() int { return len(runIDs(t, direct, tenter.RunFilter{})) }
		call := spawnTo(t, client, stalled, "llm_call")

		proxy.isDeaf.Store(true)
		starting := background(func() (*tenter.Thread, error) { return start(ctx, client, call, tenter.RerunOptions{}) })
		until(t, func() bool { return countRuns() > 1 })
		proxy.cut()
		thread := must(starting())(t)
		equal(t, countRuns(), 2)

		log := background(func() (events, error) { return readTo(thread, "") })
		watch := must(proto.Marshal(&tenterv1.WatchRequest{ThreadId: thread.ID()}))(t)
		proxy.cut()
		until(t, func() bool { return proxy.hasCarried(watch) })
		must(direct.Cancel(ctx, thread.ID(), ""))(t)
		must(log())(t).checkWhole(t)
	})
}

func TestForkOrRerunWithCancelOnDisconnectSurvivesARestart(t *testing.T) {
	bothWays(t, func(t *testing.T, start way) {
		ctx, server := t.Context(), startServer(t, scenario)
		client := server.client()
		call := spawnTo(t, client, stalled, "llm_call")
		thread := must(start(ctx, client, call, tenter.RerunOptions{CancelOnDisconnect: true}))(t)
		server.crash()
		firstOf(t, thread, "resumed")
		equal(t, must(client.GetRun(ctx, thread.ID()))(t).Run.State, tenterv1.RunState_RUN_STATE_RUNNING)

		thread.Close()
		equal(t, must(client.Watch(ctx, thread.ID(), tenter.WatchOptions{}).Result())(t).Outcome, tenterv1.Outcome_OUTCOME_CANCELLED)
		equal(t, must(client.GetRun(ctx, call.RunId))(t).Run.State, tenterv1.RunState_RUN_STATE_RUNNING)
	})
}

func TestForkOrRerunHasTheCallersRequestIDAndTrace(t *testing.T) {
	bothWays(t, func(t *testing.T, start way) {
		client := startServer(t, scenario).client()
		ended := spawnTo(t, client, tenter.Task{Goal: "Count"}, "ended")
		span := trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: trace.TraceID{1, 2, 3}, SpanID: trace.SpanID{4}, TraceFlags: trace.FlagsSampled,
		})
		ctx, options := trace.ContextWithSpanContext(t.Context(), span), tenter.RerunOptions{RequestID: "mine"}

		thread := must(start(ctx, client, ended, options))(t)
		equal(t, firstOf(t, thread, "ended").TraceId, span.TraceID().String())
		equal(t, must(start(ctx, client, ended, options))(t).ID(), thread.ID())
	})
}
