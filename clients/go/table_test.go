package tenter_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"tenter.example/tenter"
	"tenter.example/tenter/tenterv1"
)

// Programs may write a Table without keys, and hold ReadTable in a variable of its type.
var (
	_ struct {
		Format tenterv1.TableFormat
		Data   []byte
	} = tenter.Table{}
	_ func(string) (tenter.Table, error) = tenter.ReadTable
)

func savedTable(t *testing.T, text string) tenter.Table {
	path := filepath.Join(t.TempDir(), "sales.csv")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return must(tenter.ReadTable(path))(t)
}

// startReader returns a client, and a function whose runs give the rows that a worker got for a table.
func startReader(t *testing.T) (*tenter.Client, func(table any) (*tenter.Result, error)) {
	server := startServer(t, workers)
	startWorker(t, server.connection(), func(_ context.Context, call *tenter.Call) (any, error) {
		return fmt.Sprint(call.Inputs["table"].(tenter.Frame).Rows()), nil
	})
	client := server.client()
	return client, func(table any) (*tenter.Result, error) {
		return client.Run(t.Context(), tenter.Task{Goal: "Read", Inputs: map[string]any{"table": table}})
	}
}

func TestTableSettingsChangeWhatAWorkerGets(t *testing.T) {
	_, read := startReader(t)
	table := savedTable(t, "country;sold\nNA;1,250\nSE;2,500\n")

	european := table.With(tenter.TableSettings{DecimalMark: ",", MissingValues: []string{}})
	outputIs(t, must(read(european))(t), tenter.Text("[map[country:NA sold:1.25] map[country:SE sold:2.5]]"))
	american := table.With(tenter.TableSettings{DecimalMark: ".", MissingValues: []string{"NA"}})
	outputIs(t, must(read(american))(t), tenter.Text("[map[country:<nil> sold:1250] map[country:SE sold:2500]]"))
}

func TestNotesSayHowATableWasReadAndASettingOfAnotherFormatIsRefused(t *testing.T) {
	_, read := startReader(t)
	table := savedTable(t, "city;sold\nOslo;1,5\nRome;2,25\n")
	contains(t, "\n"+strings.Join(must(read(table))(t).GetNotes(), "\n"), "\ninput `table`: ")
	equal(t, asError(t, errorOf(read(table.With(tenter.TableSettings{Sheet: "Q1"})))).Code, codes.InvalidArgument)
}

func TestTableSettingsComeBackHoweverManyPiecesTheTableTakes(t *testing.T) {
	client, read := startReader(t)
	for _, rows := range []int{1, 3000} {
		table := savedTable(t, "a;b\n"+strings.Repeat(strings.Repeat("x", 1000)+";1\n", rows)).
			With(tenter.TableSettings{Separator: ";", MissingValues: []string{}})
		stored := must(client.GetValue(t.Context(), must(read(table))(t).RunID, "table"))(t)
		equal(t, stored, tenter.Value(table))
	}
}

func TestByteOrderMarkDoesNotChangeATable(t *testing.T) {
	_, read := startReader(t)
	outputIs(t, must(read(savedTable(t, "\ufeffcity,sold\nOslo,3\n")))(t), tenter.Text("[map[city:Oslo sold:3]]"))
}
