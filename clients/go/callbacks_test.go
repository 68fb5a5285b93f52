package tenter_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"tenter.example/tenter"
)

func refunding(onApproval func(context.Context, tenter.Approval) (tenter.Decision, error)) tenter.Task {
	return tenter.Task{Goal: "Refund", Profile: "billing", OnApproval: onApproval}
}

// deciding gives one decision, and passes on what it is shown.
func deciding(decision tenter.Decision, shown chan<- tenter.Approval) tenter.Task {
	return refunding(func(_ context.Context, approval tenter.Approval) (tenter.Decision, error) {
		if shown != nil {
			shown <- approval
		}
		return decision, nil
	})
}

func TestOnQuestionMakesTheRunInteractive(t *testing.T) {
	desk, asked := startDesk(t), make(chan tenter.Question, 1)
	chat := desk.Conversation("c1", tenter.Task{OnQuestion: func(_ context.Context, q tenter.Question) (string, error) {
		asked <- q
		return "Mauve.", nil
	}})
	reply := send(t, chat, "Pick a colour")

	equal(t, textOf(t, reply), greeting)
	contains(t, desk.lastPrompt(t, reply.RunID()), "Mauve.")
	q := <-asked
	equal(t, []any{q.Text, q.Options, q.Path, q.RunID}, []any{"Which colour?", []string{"red", "blue"}, "helper", reply.RunID()})
	plain := must(desk.Run(t.Context(), tenter.Task{Goal: "Hi"}))(t)
	equal(t, strings.Contains(desk.lastPrompt(t, plain.RunID), "ask_user"), false)
}

func TestOnApprovalAllowsEditsOrDenies(t *testing.T) {
	ctx, desk, shown := t.Context(), startDesk(t), make(chan tenter.Approval, 9)
	must(desk.Run(ctx, deciding(tenter.Decision{Allow: true}, shown)))(t)
	must(desk.Run(ctx, deciding(tenter.Decision{Allow: true, Arguments: refund{Amount: 50}, Approver: "Ada"}, shown)))(t)
	denied := must(desk.Run(ctx, deciding(tenter.Decision{Reason: "Too much."}, shown)))(t)
	small := deciding(tenter.Decision{}, shown)
	small.Goal = "A small refund"
	must(desk.Run(ctx, small))(t)

	equal(t, len(shown), 3)
	first := <-shown
	equal(t, []any{first.Tool, first.Arguments}, []any{"refund", tenter.JSON(`{"amount":500}`)})
	equal(t, desk.refunds(), []refund{{500, true, ""}, {50, true, "Ada"}, {20, false, ""}})
	contains(t, desk.lastPrompt(t, denied.RunID), "Too much.")
}

func TestOnApprovalIsShownTheSteersThatTheModelHasNotRead(t *testing.T) {
	ctx, desk, shown := t.Context(), startDesk(t), make(chan tenter.Approval, 1)
	attended := deciding(tenter.Decision{}, shown)
	attended.RequestID = "refund"
	unattended := attended
	unattended.OnApproval = nil
	thread := must(desk.Spawn(ctx, unattended))(t)
	defer thread.Close()
	must(readTo(thread, "approval_requested"))(t)
	go thread.Steer(ctx, tenter.Steering{Message: "Not that much."})
	must(readTo(thread, "steered"))(t)

	must(desk.Run(ctx, attended))(t)

	equal(t, (<-shown).UnreadSteers, []string{"Not that much."})
}

func TestOnApprovalIsShownArgumentsThatTheEventCuts(t *testing.T) {
	type object = map[string]any
	var whole []tenter.JSON
	var replies []object
	// One is in its tool_call, and the other only a reference there.
	for i, length := range []int{20_000, 400_000} {
		whole = append(whole, tenter.JSON(`{"amount":500,"note":"`+strings.Repeat("n", length)+`"}`))
		call := object{"name": "refund", "arguments": whole[i]}
		replies = append(replies, object{"path": "billing", "turn": i + 1, "tool_calls": []object{call}})
	}
	replies = append(replies, object{"path": "billing", "text": "Done."})
	script, shown := filepath.Join(t.TempDir(), "replies.yaml"), make(chan tenter.Approval, 2)
	check(t, os.WriteFile(script, must(json.Marshal(object{"replies": replies}))(t), 0o600))

	must(startDesk(t, "--script", script).Run(t.Context(), deciding(tenter.Decision{Allow: true}, shown)))(t)
	equal(t, len(shown), 2)
	equal(t, []tenter.JSON{(<-shown).Arguments, (<-shown).Arguments}, whole)
}

func TestCallbackThatWaitsStallsNothingAndIsToldOfASettlement(t *testing.T) {
	ctx, desk := t.Context(), startDesk(t)
	asked, told := make(chan struct{}), make(chan struct{})
	reply := send(t, desk.Conversation("c1", refunding(func(ctx context.Context, _ tenter.Approval) (tenter.Decision, error) {
		close(asked)
		<-ctx.Done()
		close(told)
		return tenter.Decision{}, errors.New("this comes too late to matter")
	})), "Refund")
	pieces := background(func() ([]string, error) { return gather(reply.Text()) })
	<-asked
	pending := must(gather(desk.ListPending(ctx, tenter.PendingFilter{ConversationID: "c1"})))(t)
	must(desk.Approve(ctx, pending[0].GetApproval().GetApprovalId(), tenter.Note{Arguments: tenter.JSON(`{"amount": 7}`)}))(t)

	<-told
	equal(t, strings.Join(must(pieces())(t), ""), "One moment.\n\nDone.")
	equal(t, desk.refunds(), []refund{{7, true, ""}})
}

func TestLateAnswerIsNoErrorAndAReplayAsksNothingAgain(t *testing.T) {
	ctx, desk := t.Context(), startDesk(t)
	var asked atomic.Int32
	approval := refunding(func(_ context.Context, a tenter.Approval) (tenter.Decision, error) {
		asked.Add(1)
		return tenter.Decision{Allow: true}, errorOf(desk.Deny(ctx, a.ID, tenter.Note{}))
	})
	question := tenter.Task{Goal: "Pick a colour", OnQuestion: func(_ context.Context, q tenter.Question) (string, error) {
		asked.Add(1)
		return "Second.", errorOf(desk.Answer(ctx, q.ID, "First."))
	}}
	approval.RequestID, question.RequestID = "a", "b"

	for _, task := range []tenter.Task{approval, question, approval, question} {
		equal(t, must(desk.Run(ctx, task))(t).OK(), true)
	}
	equal(t, asked.Load(), 2)
	equal(t, len(desk.refunds()), 0)
}

func TestFailedCallbackReachesTheReaderAndLeavesTheRequestOpen(t *testing.T) {
	ctx, desk, failure := t.Context(), startDesk(t), errors.New("no operator")
	failing := tenter.Task{OnQuestion: func(context.Context, tenter.Question) (string, error) { return "", failure }}
	reply := send(t, desk.Conversation("c1", failing), "Pick a colour")
	is(t, errorOf(gather(reply.Text())), failure)
	is(t, errorOf(reply.Result()), failure)

	badEdit := tenter.Decision{Allow: true, Arguments: map[string]any{"amount": "all"}}
	equal(t, asError(t, errorOf(desk.Run(ctx, deciding(badEdit, nil)))).Field, "arguments")
	panicking := refunding(func(context.Context, tenter.Approval) (tenter.Decision, error) { panic("a bug") })
	allowing := deciding(tenter.Decision{Allow: true}, nil)
	panicking.RequestID, allowing.RequestID = "a", "a"
	contains(t, errorOf(desk.Run(ctx, panicking)).Error(), "OnApproval: panic: a bug")
	equal(t, len(must(gather(desk.ListPending(ctx, tenter.PendingFilter{PageSize: 1})))(t)), 3)
	equal(t, len(desk.refunds()), 0)

	outputIs(t, must(desk.Run(ctx, allowing))(t), tenter.Text("Done."))
	equal(t, len(desk.refunds()), 1)
}

func TestQuestionCanBeAnsweredWithNoCallback(t *testing.T) {
	ctx, desk := t.Context(), startDesk(t)
	task := tenter.Task{Goal: "Pick a colour", Interactive: true, Labels: map[string]string{"team": "a"}}
	thread := must(desk.Spawn(ctx, task))(t)
	id := firstOf(t, thread, "question_asked").GetQuestionAsked().GetQuestionId()
	countPending := func(team string) int {
		return len(must(gather(desk.ListPending(ctx, tenter.PendingFilter{Labels: map[string]string{"team": team}})))(t))
	}
	equal(t, []int{countPending("a"), countPending("b")}, []int{1, 0})

	equal(t, must(desk.Answer(ctx, id, "Red."))(t).GetText(), "Red.")
	is(t, errorOf(desk.Answer(ctx, id, "Blue.")), tenter.ErrQuestionSettled)
	outputIs(t, must(thread.Result())(t), tenter.Text(greeting))
}
