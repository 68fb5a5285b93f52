package tenter_test

import (
	"os"
	"path/filepath"
	"testing"

	"tenter.example/tenter"
	"tenter.example/tenter/tenterv1"
)

var printNote = []*tenterv1.Check{{Command: "cat note.txt"}}

func writerIn(t *testing.T, folder string) *tenter.Client {
	return startServer(t, files, "--workspace", folder, "--no-sandbox").client()
}

// liveText reads to the end, and returns what the model said and what commands printed.
func liveText(t *testing.T, thread *tenter.Thread) (both [2]string) {
	t.Helper()
	for _, update := range must(gather(thread.Updates()))(t) {
		both[0] += update.Delta.GetText()
		both[1] += string(update.CommandOutput.GetData())
	}
	return both
}

func TestOnlyAMergedChangeIsRevertedAndARepeatChangesNothing(t *testing.T) {
	ctx, folder := t.Context(), t.TempDir()
	client, note := writerIn(t, folder), filepath.Join(folder, "note.txt")
	result := must(client.Run(ctx, tenter.Task{Goal: "Write"}))(t)
	is(t, errorOf(client.Revert(ctx, result.RunID)), tenter.ErrNotRevertible)

	equal(t, must(client.Accept(ctx, result.RunID, result.Change.GetTree()))(t).State, tenterv1.ChangeState_CHANGE_STATE_MERGED)
	equal(t, must(client.Revert(ctx, result.RunID))(t).State, tenterv1.ChangeState_CHANGE_STATE_REVERTED)
	is(t, errorOf(os.Stat(note)), os.ErrNotExist)

	check(t, os.WriteFile(note, []byte("Noted.\n"), 0o600))
	equal(t, must(client.Revert(ctx, result.RunID))(t).State, tenterv1.ChangeState_CHANGE_STATE_REVERTED)
	check(t, errorOf(os.Stat(note)))
}

func TestHostsReachTheServer(t *testing.T) {
	client := writerIn(t, t.TempDir())
	for _, hosts := range [][]string{nil, {}, {"*.example.com", "example.com:443"}} {
		thread := must(client.Spawn(t.Context(), tenter.Task{Goal: "Write", Policy: &tenter.Policy{Hosts: hosts}}))(t)
		got := firstOf(t, thread, "spawned").GetSpawned().GetPolicy().GetHosts()
		equal(t, got == nil, hosts == nil)
		equal(t, got.GetNames(), append([]string(nil), hosts...))
	}
}

func TestDeltasAndCommandOutputComeOnlyIfAskedFor(t *testing.T) {
	client := writerIn(t, t.TempDir())
	for _, want := range [][2]string{{"Done.", ""}, {"", "Noted.\n"}, {"Done.", "Noted.\n"}} {
		options := tenter.WatchOptions{Deltas: want[0] != "", CommandOutput: want[1] != ""}
		thread := must(client.Spawn(t.Context(), tenter.Task{
			Goal: "Write", Checks: printNote, Policy: &tenter.Policy{Ask: []string{"write_file"}},
			Deltas: options.Deltas, CommandOutput: options.CommandOutput,
		}))(t)
		watch := client.Watch(t.Context(), thread.ID(), options)
		approvalID := firstOf(t, watch, "approval_requested").GetApprovalRequested().GetApprovalId()
		must(client.Approve(t.Context(), approvalID, tenter.Note{}))(t)
		equal(t, liveText(t, thread), want)
		equal(t, liveText(t, watch), want)
	}
}
