package tenter_test

import (
	"testing"

	"tenter.example/tenter"
)

type verdict struct {
	Serious bool     `json:"serious" jsonschema:"Whether customers were affected"`
	Since   string   `json:"since"`
	Actions []string `json:"actions,omitempty"`
}

var judged = verdict{Serious: true, Since: "2026-01-02"}

func TestOutputTypeIsShownToTheModelAndFilled(t *testing.T) {
	desk, output := startDesk(t), verdict{Actions: []string{"left over"}}
	result := must(desk.Run(t.Context(), tenter.Task{Goal: "Judge", Profile: "judge", Output: &output}))(t)

	equal(t, output, judged)
	contains(t, desk.lastPrompt(t, result.RunID), "Whether customers were affected")
}

func TestTypedReplyGivesOnlyTheFinalAnswer(t *testing.T) {
	var output, streamed verdict
	chat := startDesk(t).Conversation("c1", tenter.Task{Profile: "judge"})
	reply := send(t, chat, "Try twice", func(task *tenter.Task) { task.Output = &output })
	pieces := must(gather(reply.Text()))(t)

	equal(t, len(pieces), 1)
	check(t, tenter.Decode(tenter.JSON(pieces[0]), &streamed))
	equal(t, must(reply.Result())(t).Usage.GetLlmCalls(), 2)
	equal(t, []verdict{output, streamed}, []verdict{judged, judged})
}

func TestJSONInAProfilesOwnSchemaIsStreamedOnce(t *testing.T) {
	reply := send(t, startDesk(t).Conversation("c1", tenter.Task{Profile: "rater"}), "Rate")
	equal(t, textOf(t, reply), `{"serious":  true}`)
	contains(t, string(must(reply.Result())(t).Output.(tenter.JSON)), "actions")
}

func TestOutputThatDoesNotFit(t *testing.T) {
	desk := startDesk(t)
	run := func(goal string, output any, schema tenter.JSON) (*tenter.Result, error) {
		return desk.Run(t.Context(), tenter.Task{Goal: goal, Profile: "judge", Output: output, OutputSchema: schema})
	}

	output := struct{ Missing int }{7}
	equal(t, must(run("Judge", &output, ""))(t).OK(), false)
	equal(t, output.Missing, 7)

	result, err := run("Judge", new(struct{ Since int }), `{"type": "object"}`)
	contains(t, err.Error(), "does not fit")
	equal(t, result.OK(), true)

	contains(t, errorOf(run("Judge", output, "")).Error(), "must point to a variable")
	contains(t, errorOf(run("Judge", new(chan int), "")).Error(), "chan int")
	equal(t, asError(t, errorOf(run("Judge", nil, `{"type": "nothing"}`))).Field, "output_schema")
}
