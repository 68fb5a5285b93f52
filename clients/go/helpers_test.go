package tenter_test

import (
	"errors"
	"iter"
	"reflect"
	"strings"
	"testing"
	"time"

	"tenter.example/tenter"
	"tenter.example/tenter/tenterv1"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must(f())(t) is f's value, or the end of the test.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func errorOf[T any](_ T, err error) error { return err }

func gather[T any](items iter.Seq2[T, error]) (all []T, _ error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// background starts f, and returns a function that waits for it.
func background[T any](f func() (T, error)) func() (T, error) {
	var (
		value T
		err   error
		done  = make(chan struct{})
	)
	go func() {
		defer close(done)
		value, err = f()
	}()
	return func() (T, error) {
		<-done
		return value, err
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %.300v, want %.300v", any(got), any(want))
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q lacks %q", text, part)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func asError(t *testing.T, err error) *tenter.Error {
	t.Helper()
	e, ok := errors.AsType[*tenter.Error](err)
	if !ok {
		t.Fatalf("got the error %v, want a *tenter.Error", err)
	}
	return e
}

func until(t *testing.T, condition func() bool) {
	t.Helper()
	// Far beyond any slow machine: it only keeps a failing test from polling for ever.
	for giveUpAt := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(giveUpAt) {
			t.Fatal("the condition never came true")
		}
	}
}

type events []*tenterv1.Event

// readTo reads up to the first event of a kind, or with "" to the end.
func readTo(thread *tenter.Thread, kind string) (events, error) {
	var all events
	for update, err := range thread.Updates() {
		if err != nil {
			return nil, err
		}
		if update.Event == nil {
			continue
		}
		if all = append(all, update.Event); kindOf(update.Event) == kind {
			return all, nil
		}
	}
	if kind != "" {
		return nil, errors.New("there was no event of the kind " + kind)
	}
	return all, nil
}

func firstOf(t *testing.T, thread *tenter.Thread, kind string) *tenterv1.Event {
	t.Helper()
	return must(readTo(thread, kind))(t).of(kind)[0]
}

func kindOf(event *tenterv1.Event) string {
	message := event.ProtoReflect()
	return string(message.WhichOneof(message.Descriptor().Oneofs().ByName("kind")).Name())
}

func (all events) of(kind string) (found events) {
	for _, event := range all {
		if kindOf(event) == kind {
			found = append(found, event)
		}
	}
	return found
}

// checkWhole wants each event of a run once, in order, up to its end.
func (all events) checkWhole(t *testing.T) {
	t.Helper()
	for i, event := range all {
		equal(t, event.GetSeq(), uint64(i+1))
	}
	equal(t, kindOf(all[len(all)-1]), "ended")
}

func runIDs(t *testing.T, client *tenter.Client, filter tenter.RunFilter) (ids []string) {
	t.Helper()
	for run, err := range client.ListRuns(t.Context(), filter) {
		check(t, err)
		ids = append(ids, run.GetRunId())
	}
	return ids
}

func outputIs(t *testing.T, result *tenter.Result, want tenter.Value) {
	t.Helper()
	if !result.OK() {
		t.Fatalf("the thread ended %v: %v", result.GetOutcome(), result.GetError())
	}
	equal(t, result.Output, want)
}
