package tenter_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tenter.example/tenter"
	"tenter.example/tenter/tenterv1"
)

// Callers' own interfaces rely on these types, so options go to other methods.
var _ interface {
	GetRun(context.Context, string) (*tenter.RunView, error)
	GetChange(context.Context, string) ([]byte, error)
	ListProfiles(context.Context) ([]*tenterv1.Profile, string, error)
} = (*tenter.Client)(nil)

func startSteps(t *testing.T) *tenter.Client {
	folder := filepath.Join(t.TempDir(), "app")
	check(t, os.Mkdir(folder, 0o700))
	return startServer(t, steps, "--workspace", folder, "--no-sandbox").client()
}

func TestRowsOfATableAreJoinedUpToMaxRows(t *testing.T) {
	ctx, client := t.Context(), startServer(t, scenario).client()
	lines := make([]string, 2100)
	for n := range lines {
		lines[n] = fmt.Sprintf("%d,city %d", n, n)
	}
	file := tenter.Table{Format: tenterv1.TableFormat_TABLE_FORMAT_CSV, Data: []byte("n,city\n" + strings.Join(lines, "\n"))}
	id := must(client.Run(ctx, tenter.Task{Goal: "Read", Inputs: map[string]any{"table": file, "note": "Text."}}))(t).RunID

	for maxRows, want := range map[int]int{0: 2100, 2: 2, 1001: 1001, math.MaxInt: 2100} {
		table := must(client.GetTable(ctx, id, "table", tenter.GetTableOptions{MaxRows: maxRows}))(t)
		var got []string
		for _, row := range table.Rows {
			got = append(got, strings.Join(row.Cells, ","))
		}
		equal(t, got, lines[:want])
		equal(t, []any{table.Columns[1].Name, table.RowCount, table.NextPageToken != ""}, []any{"city", uint64(2100), want < 2100})
	}
	is(t, errorOf(client.GetTable(ctx, id, "note", tenter.GetTableOptions{})), tenter.ErrNotATable)
	contains(t, fmt.Sprint(errorOf(client.GetTable(ctx, id, "table", tenter.GetTableOptions{MaxRows: -1}))), "MaxRows")
}

func TestEachStepHasItsPatchWhileTheThreadWorks(t *testing.T) {
	ctx, client := t.Context(), startSteps(t)
	thread := must(client.Spawn(ctx, tenter.Task{Goal: "Write", Profile: "writer"}))(t)
	var seqs [4]uint64
	for i := range seqs {
		seqs[i] = firstOf(t, thread, "tool_result").Seq
	}
	edits := func(o tenter.GetChangeOptions) []string {
		patch := must(client.GetChangeWith(ctx, thread.ID(), o))(t)
		return regexp.MustCompile(`(?m)^[+-]\w+$`).FindAllString(string(patch), -1)
	}

	equal(t, edits(tenter.GetChangeOptions{AtSeq: seqs[1]}), []string{"+two"})
	equal(t, edits(tenter.GetChangeOptions{AtSeq: seqs[1], AfterSeq: seqs[0]}), []string{"-one", "+two"})
	is(t, errorOf(client.GetChangeWith(ctx, thread.ID(), tenter.GetChangeOptions{AtSeq: seqs[3]})), tenter.ErrFilesNotRecorded)
}

func TestRunHasItsThreadsUpToMaxThreadsEachWithItsPolicy(t *testing.T) {
	ctx, client := t.Context(), startSteps(t)
	readOnly := tenterv1.Sandbox_SANDBOX_READ_ONLY
	id := must(client.Run(ctx, tenter.Task{Goal: "Lead", Policy: &tenter.Policy{Sandbox: readOnly}}))(t).RunID

	some, all := must(client.GetRunWith(ctx, id, tenter.GetRunOptions{MaxThreads: 1}))(t), must(client.GetRun(ctx, id))(t)
	equal(t, []any{len(some.Threads), some.Threads[0].Path, len(all.Threads)}, []any{1, "lead", 2})
	equal(t, all.Threads[1].Policy.Sandbox, readOnly)
	equal(t, slices.ContainsFunc(all.Threads[1].Policy.Layers, func(layer *tenterv1.PolicyLayer) bool {
		return layer.Source == tenterv1.PolicySource_POLICY_SOURCE_SPAWN && layer.Path == "lead"
	}), true)
	contains(t, fmt.Sprint(errorOf(client.GetRunWith(ctx, id, tenter.GetRunOptions{MaxThreads: -1}))), "MaxThreads")
}

func TestProfilesComeWithTheWorkspacesAndModels(t *testing.T) {
	listing := must(startSteps(t).ListProfilesInFull(t.Context()))(t)
	equal(t, []any{listing.Root, listing.Workspaces, listing.Models}, []any{"lead", []string{"app"}, []string{"small"}})

	writer := listing.Profiles[slices.IndexFunc(listing.Profiles, func(p *tenterv1.Profile) bool { return p.Name == "writer" })]
	contains(t, writer.Instructions, "Writes four versions.")
	equal(t, []any{writer.Model, writer.Tools}, []any{"small", []string{"write_file"}})
	equal(t, writer.Policy.Tools.Names, writer.Tools)
	equal(t, writer.Budget.GetMaxLlmCalls(), 9)
}

func TestProfilesAreJoinedFromTheirPages(t *testing.T) {
	config := t.TempDir()
	check(t, os.CopyFS(config, os.DirFS(steps)))
	for n := range 500 {
		check(t, os.CopyFS(filepath.Join(config, "agents", fmt.Sprint("spare", n)), os.DirFS(steps+"/agents/helper")))
	}
	profiles, root, err := startServer(t, config).client().ListProfiles(t.Context())
	check(t, err)
	equal(t, []any{len(profiles) > 500, profiles[len(profiles)-1].Name, root}, []any{true, "writer", "lead"})
}
