package tenter_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"tenter.example/tenter"
	"tenter.example/tenter/tenterv1"
)

func messagesOf(t *testing.T, chat *tenter.Conversation, options tenter.ListMessagesOptions) (texts []string) {
	t.Helper()
	for _, message := range must(gather(chat.Messages(t.Context(), options)))(t) {
		texts = append(texts, message.GetText())
	}
	return texts
}

func TestMessageGoesOnFromTheLast(t *testing.T) {
	ctx, desk := t.Context(), startDesk(t)
	chat := desk.Conversation("c1", tenter.Task{})
	first := send(t, chat, "Look at this", func(task *tenter.Task) { task.Inputs["photo"] = dot })
	equal(t, textOf(t, first), greeting)
	equal(t, textOf(t, first), "")
	outputIs(t, must(first.Result())(t), tenter.Text(greeting))
	second := must(send(t, chat, "And now?").Result())(t)
	must(desk.Run(ctx, tenter.Task{Goal: "Apart", ConversationID: "c2"}))(t)

	prompt := desk.lastPrompt(t, second.RunID)
	contains(t, prompt, "Look at this")
	equal(t, strings.Count(prompt, `"type":"image_url"`), 1)
	equal(t, messagesOf(t, chat, tenter.ListMessagesOptions{PageSize: 1}), []string{"Look at this", greeting, "And now?", greeting})
	equal(t, messagesOf(t, chat, tenter.ListMessagesOptions{NewestFirst: true})[1], "And now?")
	equal(t, must(desk.GetConversation(ctx, "c1", tenter.ConversationCallOptions{}))(t).GetLastRunId(), second.RunID)
	equal(t, runIDs(t, desk.Client, tenter.RunFilter{ConversationID: "c1"}), []string{second.RunID, first.RunID()})
	ids := func() (ids []string) {
		for _, each := range must(gather(desk.ListConversations(ctx, tenter.ListConversationsOptions{PageSize: 1})))(t) {
			ids = append(ids, each.GetConversationId())
		}
		return ids
	}
	equal(t, ids(), []string{"c2", "c1"})

	is(t, desk.DeleteRun(ctx, first.RunID()), tenter.ErrRunIsContinued)
	check(t, chat.Delete(ctx))
	equal(t, ids(), []string{"c2"})
	is(t, errorOf(gather(chat.Messages(ctx, tenter.ListMessagesOptions{}))), tenter.ErrConversationNotFound)
	is(t, chat.Delete(ctx), tenter.ErrConversationNotFound)
}

func TestAfterRunIDEditsAMessageAway(t *testing.T) {
	desk := startDesk(t)
	chat := desk.Conversation("c1", tenter.Task{})
	first := must(send(t, chat, "First").Result())(t)
	must(send(t, chat, "A typo").Result())(t)
	edited := must(send(t, chat, "Mended", func(task *tenter.Task) { task.AfterRunID = first.RunID }).Result())(t)

	equal(t, messagesOf(t, chat, tenter.ListMessagesOptions{}), []string{"First", greeting, "Mended", greeting})
	equal(t, strings.Contains(desk.lastPrompt(t, edited.RunID), "A typo"), false)
}

func TestMessageReplacesTheFirstAndDiscardsTheChange(t *testing.T) {
	desk := startDesk(t)
	chat := desk.Conversation("c1", tenter.Task{})
	must(send(t, chat, "A typo").Result())(t)
	afresh := func(task *tenter.Task) { task.FromStart, task.DiscardChange = true, true }
	edited := must(send(t, chat, "Mended", afresh).Result())(t)

	equal(t, messagesOf(t, chat, tenter.ListMessagesOptions{}), []string{"Mended", greeting})
	root := desk.Watch(t.Context(), edited.RunID, tenter.WatchOptions{})
	equal(t, firstOf(t, root, "spawned").GetSpawned().GetDiscardChange(), true)
}

func TestBusyConversationQueuesRejectsOrIsInterrupted(t *testing.T) {
	ctx, desk := t.Context(), startDesk(t)
	chat := desk.Conversation("c1", tenter.Task{})
	stall := func() *tenter.Reply {
		reply := send(t, chat, "Stall")
		firstOf(t, desk.Watch(ctx, reply.RunID(), tenter.WatchOptions{}), "llm_call")
		return reply
	}
	whenBusy := func(choice tenterv1.WhenBusy) func(*tenter.Task) {
		return func(task *tenter.Task) { task.WhenBusy = choice }
	}

	stalled := stall()
	is(t, errorOf(chat.Send(ctx, "Now", whenBusy(tenterv1.WhenBusy_WHEN_BUSY_REJECT))), tenter.ErrConversationBusy)
	queued := send(t, chat, "Later")
	equal(t, must(desk.GetRun(ctx, queued.RunID()))(t).Run.GetState(), tenterv1.RunState_RUN_STATE_QUEUED)
	must(stalled.Cancel(ctx, "Enough."))(t)
	equal(t, []string{textOf(t, stalled), textOf(t, queued)}, []string{"", greeting})

	stalled = stall()
	equal(t, textOf(t, send(t, chat, "Stop", whenBusy(tenterv1.WhenBusy_WHEN_BUSY_INTERRUPT))), greeting)
	equal(t, must(stalled.Result())(t).Outcome, tenterv1.Outcome_OUTCOME_CANCELLED)
}

func TestOptionsEditACopyOfTheDefaults(t *testing.T) {
	ctx, desk := t.Context(), startDesk(t)
	chat := desk.Conversation("c1", tenter.Task{
		Profile: "greeter", Model: "small", Variables: map[string]string{"customer": "Ada", "plan": "gold"},
	})
	edit := func(task *tenter.Task) { task.Variables["plan"], task.Labels["turn"] = "tin", "1" }
	first := must(send(t, chat, "Hi", edit).Result())(t)
	second := must(send(t, chat, "Hi").Result())(t)

	contains(t, desk.lastPrompt(t, first.RunID), "Greet Ada, who is on the tin plan")
	contains(t, desk.lastPrompt(t, second.RunID), "Greet Ada, who is on the gold plan")
	contains(t, desk.lastPrompt(t, second.RunID), "small-model")
	equal(t, runIDs(t, desk.Client, tenter.RunFilter{Labels: map[string]string{"turn": "1"}}), []string{first.RunID})

	refusal := func(id string, defaults tenter.Task) error {
		return errorOf(desk.Conversation(id, defaults).Send(ctx, "Hi"))
	}
	equal(t, asError(t, refusal("c2", tenter.Task{Profile: "greeter"})).Code, codes.InvalidArgument)
	contains(t, refusal("", tenter.Task{}).Error(), "needs an id")
	contains(t, refusal("c2", tenter.Task{RequestID: "a"}).Error(), "for one message")
	contains(t, refusal("c2", tenter.Task{FromStart: true}).Error(), "for one message")
	contains(t, refusal("c2", tenter.Task{DiscardChange: true}).Error(), "for one message")
}
