package tenter_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/trace"

	"tenter.example/tenter"
	"tenter.example/tenter/tenterv1"
)

func TestValuesKeepTheirKind(t *testing.T) {
	ctx, client := t.Context(), startServer(t, scenario).client()
	path := filepath.Join(t.TempDir(), "sales.CSV")
	check(t, os.WriteFile(path, []byte("city,sold\nOslo,3\n"), 0o600))
	table := must(tenter.ReadTable(path))(t)
	inputs := map[string]any{"table": table, "text": "[1]", "list": []int{1}, "word": tenter.JSON(`"one"`)}
	id := must(client.Run(ctx, tenter.Task{Goal: "Go", Inputs: inputs}))(t).RunID

	for key, want := range map[string]tenter.Value{
		"table": table, "text": tenter.Text("[1]"), "list": tenter.JSON("[1]"), "word": tenter.JSON(`"one"`),
	} {
		equal(t, must(client.GetValue(ctx, id, key))(t), want)
	}
	copying := tenter.Task{Goal: "Echo", Profile: "echo", Inputs: map[string]any{"copy": tenter.Reference{RunID: id, Key: "list"}}}
	outputIs(t, must(client.Run(ctx, copying))(t), tenter.JSON(`{"copy":[1]}`))

	for _, bad := range []any{[]byte("bytes"), "\xff", tenter.JSON("{"), tenter.Frame{}, func() {}} {
		_, err := client.Run(ctx, tenter.Task{Goal: "Go", Inputs: map[string]any{"bad": bad}})
		if err == nil {
			t.Fatalf("the input %#v was sent", bad)
		}
		contains(t, err.Error(), `input "bad"`)
	}
}

func TestTaskReachesTheServer(t *testing.T) {
	ctx, client := t.Context(), startServer(t, scenario).client()
	task := tenter.Task{
		Goal: "Go", RequestID: "once", SessionID: "s", Criteria: []string{"Short"},
		History: []tenter.Message{tenter.AssistantSays("Hello.")},
		Budget:  &tenterv1.Budget{MaxTokens: new(uint64(5000))},
		Policy:  &tenter.Policy{Tools: []string{}},
	}
	thread := must(client.Spawn(ctx, task))(t)

	spawned := firstOf(t, thread, "spawned").GetSpawned()
	equal(t, spawned.SessionId, "s")
	equal(t, spawned.Assignment.Criteria, task.Criteria)
	equal(t, spawned.Budget.GetMaxTokens(), 5000)
	equal(t, spawned.Policy.Tools != nil && spawned.Policy.Skills == nil, true)
	contains(t, string(must(client.GetValue(ctx, thread.ID(), "history"))(t).(tenter.JSON)), "assistant")
	equal(t, must(client.Run(ctx, task))(t).RunID, thread.ID())
	task.Goal = "Other"
	is(t, errorOf(client.Run(ctx, task)), tenter.ErrRequestIDReused)
}

func TestRunsAreListedShownAndDeleted(t *testing.T) {
	ctx, client := t.Context(), startServer(t, scenario).client()
	var ids []string
	for _, team := range []string{"a", "b", "a", "a"} {
		ids = append(ids, must(client.Run(ctx, tenter.Task{Goal: "Go", Labels: map[string]string{"team": team}}))(t).RunID)
	}

	filter := tenter.RunFilter{Labels: map[string]string{"team": "a"}, State: tenterv1.RunState_RUN_STATE_ENDED, PageSize: 2}
	equal(t, runIDs(t, client, filter), []string{ids[3], ids[2], ids[0]})
	view := must(client.GetRun(ctx, ids[0]))(t)
	equal(t, view.Run.Outcome, tenterv1.Outcome_OUTCOME_OK)
	equal(t, view.Threads[0].Path, "quick")
	profiles, root, err := client.ListProfiles(ctx)
	check(t, err)
	equal(t, root, "quick")
	equal(t, len(profiles) >= 4, true)

	check(t, client.DeleteRun(ctx, ids[0]))
	is(t, client.DeleteRun(ctx, ids[0]), tenter.ErrRunNotFound)
}

func TestRunsAreFilteredByProfileOutcomeConfigAndTime(t *testing.T) {
	ctx, client := t.Context(), startServer(t, scenario).client()
	done := must(client.Run(ctx, tenter.Task{Goal: "Go"}))(t).RunID
	stopped := must(must(client.Spawn(ctx, stalled))(t).Cancel(ctx, ""))(t).RunID
	first, second := must(client.GetRun(ctx, done))(t).Run, must(client.GetRun(ctx, stopped))(t).Run
	found := func(filter tenter.RunFilter) []string { return runIDs(t, client, filter) }

	equal(t, len(first.ConfigHash), 64)
	equal(t, found(tenter.RunFilter{Profile: "quick"}), []string{done})
	equal(t, found(tenter.RunFilter{Outcome: tenterv1.Outcome_OUTCOME_CANCELLED}), []string{stopped})
	equal(t, found(tenter.RunFilter{ConfigHash: first.ConfigHash}), []string{stopped, done})
	equal(t, found(tenter.RunFilter{ConfigHash: strings.Repeat("0", 64)}), nil)
	equal(t, found(tenter.RunFilter{SpawnedAfter: first.SpawnTime.AsTime()}), []string{stopped})
	equal(t, found(tenter.RunFilter{SpawnedBefore: second.SpawnTime.AsTime()}), []string{done})
	equal(t, found(tenter.RunFilter{State: tenterv1.RunState_RUN_STATE_PARKED}), nil)
}

func TestPromptOfAModelCallCanBeRead(t *testing.T) {
	ctx, client := t.Context(), startServer(t, scenario).client()
	thread := must(client.Spawn(ctx, tenter.Task{Goal: "Count to three."}))(t)
	log := must(readTo(thread, ""))(t)
	call := log.of("llm_call")[0]
	equal(t, call.GetLlmCall().RequestHash != "", true)

	var prompt struct {
		Messages []struct{ Role, Content string }
	}
	check(t, tenter.Decode(must(client.GetPrompt(ctx, thread.ID(), call.Seq))(t), &prompt))
	equal(t, len(prompt.Messages), 2)
	system, user := prompt.Messages[0], prompt.Messages[1]
	equal(t, []string{system.Role, user.Role}, []string{"system", "user"})
	contains(t, system.Content, "Answers at once.")
	contains(t, user.Content, "Count to three.")
	is(t, errorOf(client.GetPrompt(ctx, thread.ID(), log[0].Seq)), tenter.ErrCallNotFound)
}

func TestWatchStartsAfterANumberAndNeedNotFollow(t *testing.T) {
	ctx, client := t.Context(), startServer(t, scenario).client()
	thread := must(client.Spawn(ctx, stalled))(t)
	seq := firstOf(t, thread, "llm_call").Seq

	soFar := client.Watch(ctx, thread.ID(), tenter.WatchOptions{AfterSeq: seq - 1, NoFollow: true})
	log := must(readTo(soFar, ""))(t)
	equal(t, len(log), 1)
	equal(t, log[0].Seq, seq)
	contains(t, errorOf(soFar.Result()).Error(), "has not ended")

	must(thread.Cancel(ctx, ""))(t)
	pastTheEnd := client.Watch(ctx, thread.ID(), tenter.WatchOptions{AfterSeq: must(client.GetRun(ctx, thread.ID()))(t).LastSeq})
	equal(t, must(readTo(pastTheEnd, ""))(t), nil)
	equal(t, must(pastTheEnd.Result())(t).Outcome, tenterv1.Outcome_OUTCOME_CANCELLED)
}

func TestContextOrCloseStopsTheReadingAndNotTheRun(t *testing.T) {
	server := startServer(t, scenario)
	client := server.client()
	ctx, cancel := context.WithCancel(t.Context())
	thread := must(client.Spawn(ctx, stalled))(t)
	waiting := background(thread.Result)
	cancel()
	is(t, errorOf(waiting()), context.Canceled)

	watch := client.Watch(t.Context(), thread.ID(), tenter.WatchOptions{})
	waiting = background(watch.Result)
	watch.Close()
	is(t, errorOf(waiting()), tenter.ErrClosed)

	watch = client.Watch(t.Context(), thread.ID(), tenter.WatchOptions{})
	firstOf(t, watch, "llm_call")
	waiting = background(watch.Result)
	check(t, client.Close())
	is(t, errorOf(waiting()), tenter.ErrClosed)
	equal(t, must(server.client().GetRun(t.Context(), thread.ID()))(t).Run.State, tenterv1.RunState_RUN_STATE_RUNNING)
}

func TestCancelOnDisconnectSurvivesARestart(t *testing.T) {
	ctx, server := t.Context(), startServer(t, scenario)
	client, task := server.client(), stalled
	task.CancelOnDisconnect = true
	thread := must(client.Spawn(ctx, task))(t)
	firstOf(t, thread, "llm_call")
	server.crash()
	equal(t, len(must(readTo(thread, "resumed"))(t).of("spawned")), 0)

	thread.Close()
	result := must(client.Watch(ctx, thread.ID(), tenter.WatchOptions{}).Result())(t)
	equal(t, result.Outcome, tenterv1.Outcome_OUTCOME_CANCELLED)
}

// spawnWriter returns a thread that waits for approval to write a file in folder.
func spawnWriter(t *testing.T, folder string) (client *tenter.Client, thread *tenter.Thread, approvalID string) {
	client = startServer(t, files, "--workspace", folder, "--no-sandbox").client()
	thread = must(client.Spawn(t.Context(), tenter.Task{Goal: "Write", Policy: &tenter.Policy{Ask: []string{"write_file"}}}))(t)
	return client, thread, firstOf(t, thread, "approval_requested").GetApprovalRequested().GetApprovalId()
}

func TestApprovedWriteCanBeReadAndAccepted(t *testing.T) {
	ctx, folder := t.Context(), t.TempDir()
	client, thread, approvalID := spawnWriter(t, folder)
	equal(t, runIDs(t, client, tenter.RunFilter{PendingApproval: true}), []string{thread.ID()})

	contains(t, must(client.Approve(ctx, approvalID, tenter.Note{Approver: "operator"}))(t).Approver, "operator")
	is(t, errorOf(client.Deny(ctx, approvalID, tenter.Note{})), tenter.ErrApprovalSettled)
	tree := must(thread.Result())(t).Change.GetTree()
	contains(t, string(must(client.GetChange(ctx, thread.ID()))(t)), "\n+Noted.\n")
	equal(t, must(client.Accept(ctx, thread.ID(), tree))(t).State, tenterv1.ChangeState_CHANGE_STATE_MERGED)
	equal(t, string(must(os.ReadFile(filepath.Join(folder, "note.txt")))(t)), "Noted.\n")
}

func TestPolicySetOnARunningThreadDeniesItsCall(t *testing.T) {
	client, thread, approvalID := spawnWriter(t, t.TempDir())
	seq := must(client.SetPolicy(t.Context(), thread.ID(), &tenter.Policy{Tools: []string{}}))(t)
	// The policy may have settled the request already.
	client.Approve(t.Context(), approvalID, tenter.Note{})

	log := must(readTo(thread, ""))(t)
	equal(t, log.of("policy_set")[0].Seq, seq)
	equal(t, log.of("tool_result")[0].GetToolResult().Status, tenterv1.ToolStatus_TOOL_STATUS_DENIED)
}

func TestCallersTraceReachesEventsAndWorker(t *testing.T) {
	server := startServer(t, workers)
	startWorker(t, server.connection(), func(ctx context.Context, _ *tenter.Call) (any, error) {
		return trace.SpanContextFromContext(ctx).TraceID().String(), nil
	})
	span := trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1, 2, 3}, SpanID: trace.SpanID{4}, TraceFlags: trace.FlagsSampled,
	})

	thread := must(server.client().Spawn(trace.ContextWithSpanContext(t.Context(), span), work))(t)
	equal(t, firstOf(t, thread, "spawned").TraceId, span.TraceID().String())
	outputIs(t, must(thread.Result())(t), tenter.Text(span.TraceID().String()))
}
