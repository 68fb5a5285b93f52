package tenter

import (
	"regexp"
	"strings"
	"unicode"

	"tenter.example/tenter/tenterv1"
)

var sentenceEnd = regexp.MustCompile(`[.!?]\s|[\n。！？]`)

// answerText picks the text that is meant for the user out of a run's updates. Its methods return the text that the
// user has not had yet, which may be none.
type answerText struct {
	call    uint64 // the user-facing model call that has no result yet, or 0
	attempt uint32
	heard   strings.Builder // that attempt's text, up to the first gap

	// given is what the user has of the passage that is being written. It outlasts a failed call, which may be made again.
	given    string
	finished string // the last passage that was finished
	answerer string // the thread that finished it, until that goes on to call a tool or a model
	hasGiven bool
}

func (a *answerText) note(event *tenterv1.Event) {
	switch tool := event.GetToolCall(); {
	case event.GetLlmCall().GetUserFacing():
		a.call, a.attempt, a.answerer = event.GetSeq(), 0, ""
		a.heard.Reset()
	case tool != nil && tool.GetName() != "check" && event.GetThreadId() == a.answerer:
		a.answerer = ""
	}
}

func (a *answerText) follows(call uint64) bool { return a.call != 0 && call == a.call }

func (a *answerText) delta(delta *tenterv1.Delta) string {
	if !a.follows(delta.GetCall()) || delta.GetAttempt() < a.attempt {
		return ""
	}
	if delta.GetAttempt() > a.attempt {
		a.attempt = delta.GetAttempt()
		a.heard.Reset()
	}
	heard, text := uint64(a.heard.Len()), delta.GetText()
	// Only the result can fill a gap.
	if delta.GetOffset() > heard {
		return ""
	}
	a.heard.WriteString(text[min(heard-delta.GetOffset(), uint64(len(text))):])
	return a.advance(afterReasoning(a.heard.String()))
}

// result takes the whole text of the open call, which was answered.
func (a *answerText) result(threadID, whole string) string {
	text := afterReasoning(whole)
	fresh := a.advance(text)
	a.call, a.given = 0, ""
	if text != "" {
		a.finished, a.answerer = text, threadID
	}
	return fresh
}

// end takes the root's output.
func (a *answerText) end(output Value) string {
	text := textOf(output)
	// The server rewrites a JSON answer, so it cannot be told by its text.
	if _, isJSON := output.(JSON); isJSON && a.answerer != "" {
		return ""
	}
	if a.given == "" {
		if strings.HasSuffix(strings.TrimSpace(a.finished), strings.TrimSpace(text)) {
			return ""
		}
		if strings.HasPrefix(text, a.finished) {
			a.given = a.finished
		}
	}
	return a.advance(text)
}

func (a *answerText) advance(text string) string {
	given, opening := a.given, ""
	if strings.HasPrefix(given, text) {
		return ""
	}
	if a.hasGiven {
		opening = "\n\n"
	}
	a.given, a.hasGiven = text, true
	if rest, goesOn := strings.CutPrefix(text, given); goesOn && given != "" {
		return rest
	}
	// Text cannot be taken back, so a second try that says something else goes on in a paragraph of its own.
	return opening + text[sharedSentences(given, text):]
}

// afterReasoning drops the reasoning that some models put in tags before they answer, as the server does in an output.
func afterReasoning(text string) string {
	text = strings.TrimLeftFunc(text, unicode.IsSpace)
	for _, tag := range []string{"think>", "thinking>", "reasoning>"} {
		if strings.HasPrefix("<"+tag, text) || strings.HasPrefix(text, "<"+tag) {
			_, answer, _ := strings.Cut(text, "</"+tag)
			return strings.TrimLeftFunc(answer, unicode.IsSpace)
		}
	}
	return text
}

// sharedSentences is the length of the whole sentences that both texts begin with.
func sharedSentences(a, b string) int {
	shared := 0
	for shared < min(len(a), len(b)) && a[shared] == b[shared] {
		shared++
	}
	ends := sentenceEnd.FindAllStringIndex(a[:shared], -1)
	if len(ends) == 0 {
		return 0
	}
	return ends[len(ends)-1][1]
}
