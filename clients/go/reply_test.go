package tenter_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"tenter.example/tenter"
)

func TestTextIsTheRootsAndThatOfTheChildThatTookOver(t *testing.T) {
	chat := startDesk(t).Conversation("c1", tenter.Task{Profile: "triage"})
	// The second is a replay, which has no deltas.
	for range 2 {
		reply := send(t, chat, "Help", func(task *tenter.Task) { task.RequestID = "first" })
		equal(t, textOf(t, reply), "Let me look.\n\nBilling will help.\n\nBilling here.")
	}

	next := send(t, chat, "More")
	equal(t, textOf(t, next), "Billing here.")
	equal(t, must(next.Result())(t).Usage.GetLlmCalls(), 1)
}

func TestRootWithNoToolLoopGivesItsOutputAtTheEnd(t *testing.T) {
	chat := startDesk(t).Conversation("c1", tenter.Task{Profile: "shouter"})
	for _, text := range []string{"hello", strings.Repeat("long ", 20_000) + "end"} {
		equal(t, textOf(t, send(t, chat, text)), strings.ToUpper(text))
	}
}

func TestReasoningInTagsIsNotForTheUser(t *testing.T) {
	equal(t, textOf(t, send(t, startDesk(t).Conversation("c1", tenter.Task{}), "Ponder")), "Yes. ")
}

func TestRunThatFailsEndsTheTextAndIsAResult(t *testing.T) {
	reply := send(t, startDesk(t).Conversation("c1", tenter.Task{}), "Break")
	equal(t, strings.HasPrefix("Half an ", textOf(t, reply)), true)
	contains(t, must(reply.Result())(t).Error.GetMessage(), "Refused.")
}

func TestLoopThatIsLeftEarlyIsTakenUpByTheNext(t *testing.T) {
	reply := send(t, startDesk(t).Conversation("c1", tenter.Task{}), "Hi")
	var first string
	for first = range reply.Text() {
		break
	}
	equal(t, first+textOf(t, reply), greeting)
}

// liveReply is a reply that is being read while the test writes its model's answer.
type liveReply struct {
	*tenter.Reply
	model  *model
	server *server
	proxy  *proxy
	call   modelCall
	read   atomic.Value
	whole  func() (string, error)
}

// begin returns once the model has said opening, and the reader has had it.
func begin(t *testing.T, opening string) *liveReply {
	l := &liveReply{model: startModel(t)}
	l.server = startServer(t, live, "--llm-url", l.model.url)
	l.proxy = startProxy(t, "127.0.0.1", l.server)
	l.Reply = send(t, connect(t, l.proxy.connection()).Conversation("c1", tenter.Task{}), "Go")
	l.whole = background(func() (text string, _ error) {
		for piece, err := range l.Text() {
			if err != nil {
				return "", err
			}
			text += piece
			l.read.Store(text)
		}
		return text, nil
	})
	l.call = <-l.model.calls
	l.call.say(opening)
	l.hasRead(t, opening)
	return l
}

func (l *liveReply) hasRead(t *testing.T, text string) {
	t.Helper()
	until(t, func() bool { return l.read.Load() == text })
}

func TestTextThatALostConnectionDroppedComesOnceWithTheTextSoFar(t *testing.T) {
	l := begin(t, "Één. ")
	l.call.say("Twéé. ")
	l.hasRead(t, "Één. Twéé. ")
	l.proxy.isDeaf.Store(true)
	l.call.say("Lost. ")
	until(t, func() bool { return l.proxy.hasDropped("Lost. ") })
	l.proxy.cut()
	l.hasRead(t, "Één. Twéé. Lost. ")
	// So long that its event holds only a reference.
	rest := strings.Repeat("After the gap. ", 20_000) + "End."
	l.call.finishWith(rest)

	equal(t, must(l.whole())(t), "Één. Twéé. Lost. "+rest)
}

func TestDeltasBeginWithTheTextSoFarAndRepeatNoneOfIt(t *testing.T) {
	l := begin(t, "Één. ")
	late := connect(t, l.proxy.connection()).Watch(t.Context(), l.RunID(), tenter.WatchOptions{Deltas: true})
	nextDeltaIs := func(offset uint64, text string) {
		t.Helper()
		for update, err := range late.Updates() {
			if check(t, err); update.Delta != nil {
				equal(t, []any{update.Delta.GetOffset(), update.Delta.GetText()}, []any{offset, text})
				return
			}
		}
		t.Fatal("there was no delta")
	}
	nextDeltaIs(0, "Één. ")
	l.proxy.cut()
	l.call.say("Twéé.")
	l.hasRead(t, "Één. Twéé.")
	nextDeltaIs(7, "Twéé.")
}

func TestSecondAttemptThatSaysTheSameGoesOnWhereTheFirstStopped(t *testing.T) {
	l := begin(t, "One. Tw")
	close(l.call)
	again := <-l.model.calls
	again.say("One. ")
	again.say("Two. ")
	l.hasRead(t, "One. Two. ")
	again.finishWith("Three.")

	equal(t, must(l.whole())(t), "One. Two. Three.")
}

func TestSecondAttemptThatDiffersGoesOnFromThatSentence(t *testing.T) {
	l := begin(t, "Hello. It is red")
	close(l.call)
	(<-l.model.calls).finishWith("Hello. It is blue.")

	equal(t, must(l.whole())(t), "Hello. It is red\n\nIt is blue.")
}

func TestCallThatARestartCutOffIsNotHeardTwice(t *testing.T) {
	l := begin(t, "One. Tw")
	l.server.crash()
	(<-l.model.calls).finishWith("One. Two.")

	equal(t, must(l.whole())(t), "One. Two.")
}
