package tenter

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"

	"tenter.example/tenter/tenterv1"
)

// Task asks for a new thread. Only Goal is required.
type Task struct {
	Goal string
	// Profile defaults to the config's root.
	Profile string
	// Inputs are converted as [Value] describes.
	Inputs map[string]any
	// Criteria say what the work must achieve. Only a review judges them.
	Criteria []string
	// Checks are commands that must exit 0 on the finished files.
	Checks []*tenterv1.Check
	// WorkspaceRoots are the operator's names for folders. Nil means the default, and empty means none.
	WorkspaceRoots []string
	Risk           tenterv1.Risk
	// Review asks for a review at any risk.
	Review bool
	// History is the conversation so far.
	History []Message
	// SessionID names the memory that the run shares with others.
	SessionID string
	// Labels are your own tags, which ListRuns searches and no model sees.
	Labels map[string]string
	// ParentThreadID makes the thread a child of that working `tools` supervisor.
	ParentThreadID string
	Budget         *tenterv1.Budget
	Policy         *Policy
	// AutoAccept merges a root's change if it ends OK.
	AutoAccept bool
	// Priority, if it is PRIORITY_BATCH, makes the whole run yield to others in the server's queues.
	Priority tenterv1.Priority
	// Deltas also streams model text as it is written.
	Deltas bool
	// CommandOutput also streams what `shell` calls and checks print, with or without Deltas.
	CommandOutput bool
	// CancelOnDisconnect cancels the thread if it is closed, its context ends or the connection is lost.
	CancelOnDisconnect bool
	// RequestID is random by default. Give your own to make the spawn safe to repeat from another process.
	RequestID string

	// ConversationID is your name for the conversation that the run goes on with. [Conversation.Send] sets it.
	ConversationID string
	// AfterRunID goes on from that run of the conversation and not from its last, to edit or regenerate a message.
	AfterRunID string
	// FromStart goes on from no run, so the message replaces the conversation's first. Not with AfterRunID.
	FromStart bool
	// DiscardChange starts from the user's folder, without the change that earlier runs left unmerged and without that
	// change's checks, criteria and risk.
	DiscardChange bool
	// WhenBusy says what to do if an earlier run of the conversation has not ended. The default is to queue.
	WhenBusy tenterv1.WhenBusy
	// Variables fill `{{name}}` in the instructions of the profiles that declare them.
	Variables map[string]string
	// Model is an alias under `llm.models`, in place of the root's own model.
	Model string

	// Output points to a variable, usually a struct, whose type gives the JSON Schema of the root's answer. Result
	// fills it if the outcome is OK. A field is required unless its `json` tag has omitempty or omitzero, and its
	// `jsonschema` tag describes it to the model.
	Output any
	// OutputSchema is a JSON Schema for the root's answer. It is sent in place of that of Output.
	OutputSchema JSON

	// Interactive says that someone will Answer questions, so models are offered ask_user. OnQuestion implies it.
	Interactive bool
	// OnQuestion and OnApproval are called while the thread is being read, each call in a goroutine of its own. The
	// context ends once the request is settled or the thread is closed, and what they return after that is ignored.
	// An error, a panic or an answer that the server refuses ends the reading with an error. The request then still waits.
	OnQuestion func(context.Context, Question) (answer string, err error)
	OnApproval func(context.Context, Approval) (Decision, error)
}

// Message is one turn of a conversation.
type Message = *tenterv1.HistoryMessage

// UserSays returns a turn of the user.
func UserSays(text string) Message {
	return &tenterv1.HistoryMessage{Role: tenterv1.Role_ROLE_USER, Text: text}
}

// AssistantSays returns a turn of the assistant.
func AssistantSays(text string) Message {
	return &tenterv1.HistoryMessage{Role: tenterv1.Role_ROLE_ASSISTANT, Text: text}
}

// Policy is one layer of permissions. Its lists hold patterns with `*`.
type Policy struct {
	// Tools, Skills and MCP narrow nothing if nil, and allow nothing if empty.
	Tools, Skills, MCP []string
	// Ask lists the tools that wait for Approve.
	Ask     []string
	Sandbox tenterv1.Sandbox
	Network tenterv1.Network
	// Hosts narrows NETWORK_ALL to these, such as "*.example.com" or "example.com:443". Nil and empty are as for Tools.
	Hosts []string
}

func (t Task) request() (*tenterv1.SpawnRequest, error) {
	inputs := make(map[string]*tenterv1.Value, len(t.Inputs))
	for name, native := range t.Inputs {
		value, err := encodeInput(native)
		if err != nil {
			return nil, fmt.Errorf("tenter: input %q: %w", name, err)
		}
		inputs[name] = value
	}
	outputSchema, err := t.outputSchema()
	if err != nil {
		return nil, err
	}
	return &tenterv1.SpawnRequest{
		RequestId: cmp.Or(t.RequestID, rand.Text()),
		Profile:   t.Profile,
		Assignment: &tenterv1.Assignment{
			Goal:           t.Goal,
			Criteria:       t.Criteria,
			Checks:         t.Checks,
			WorkspaceRoots: names(t.WorkspaceRoots),
			Risk:           t.Risk,
			Review:         t.Review,
		},
		Inputs:             inputs,
		History:            t.History,
		SessionId:          t.SessionID,
		Labels:             t.Labels,
		ParentThreadId:     t.ParentThreadID,
		Budget:             t.Budget,
		Policy:             t.Policy.message(),
		AutoAccept:         t.AutoAccept,
		Priority:           t.Priority,
		Deltas:             t.Deltas || t.CommandOutput,
		CancelOnDisconnect: t.CancelOnDisconnect,
		ConversationId:     t.ConversationID,
		AfterRunId:         t.AfterRunID,
		FromStart:          t.FromStart,
		DiscardChange:      t.DiscardChange,
		WhenBusy:           t.WhenBusy,
		Variables:          t.Variables,
		Model:              t.Model,
		OutputSchema:       outputSchema,
		// A child cannot ask for it, and has what its root has.
		Interactive: t.Interactive || t.OnQuestion != nil && t.ParentThreadID == "",
	}, nil
}

func (p *Policy) message() *tenterv1.Policy {
	if p == nil {
		return nil
	}
	return &tenterv1.Policy{
		Tools: names(p.Tools), Skills: names(p.Skills), Mcp: names(p.MCP),
		Ask: p.Ask, Sandbox: p.Sandbox, Network: p.Network, Hosts: names(p.Hosts),
	}
}

func names(list []string) *tenterv1.Names {
	if list == nil {
		return nil
	}
	return &tenterv1.Names{Names: list}
}
