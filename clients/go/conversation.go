package tenter

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"tenter.example/tenter/tenterv1"
)

// Conversation is a chain of runs, one for each message. The server keeps it, so any process can go on with it by its
// id. It is safe for concurrent use.
type Conversation struct {
	client   *Client
	id       string
	defaults Task
}

// Conversation returns the conversation that you name id, which the server makes at its first message. Every message
// starts from the defaults. Those cannot have AfterRunID, FromStart, DiscardChange, History, Output or RequestID,
// which are for one message.
func (c *Client) Conversation(id string, defaults Task) *Conversation {
	return &Conversation{client: c, id: id, defaults: defaults.editable()}
}

// ID returns your name for the conversation.
func (c *Conversation) ID() string { return c.id }

// Send sends a message, and returns once its run exists. The options edit a copy of the defaults, whose maps are not
// nil. The context also governs all reading of the reply, which you should close when you are done with it.
func (c *Conversation) Send(ctx context.Context, text string, options ...func(*Task)) (*Reply, error) {
	task := c.defaults.editable()
	switch {
	case c.id == "":
		// To the server that means no conversation, so every message would start afresh.
		return nil, errors.New("tenter: a conversation needs an id")
	case task.AfterRunID != "" || task.FromStart || task.DiscardChange ||
		task.History != nil || task.Output != nil || task.RequestID != "":
		return nil, errors.New("tenter: AfterRunID, FromStart, DiscardChange, History, Output and RequestID " +
			"are for one message; set them in Send")
	}
	for _, option := range options {
		option(&task)
	}
	isTyped := task.Output != nil || task.OutputSchema != ""
	task.Goal, task.ConversationID, task.Deltas = text, c.id, !isTyped
	// A reply has only text to give.
	task.CommandOutput = false
	thread, err := c.client.Spawn(ctx, task)
	if err != nil {
		return nil, err
	}
	return &Reply{thread: thread, isTyped: isTyped}, nil
}

// Messages is [Client.ListMessages] for this conversation.
func (c *Conversation) Messages(
	ctx context.Context, o ListMessagesOptions,
) iter.Seq2[*tenterv1.ConversationMessage, error] {
	return c.client.ListMessages(ctx, c.id, o)
}

// Delete is [Client.DeleteConversation] for this conversation.
func (c *Conversation) Delete(ctx context.Context) error {
	return c.client.DeleteConversation(ctx, c.id, ConversationCallOptions{})
}

// editable returns a copy whose maps, lists, Budget and Policy can be edited without touching t.
func (t Task) editable() Task {
	t.Inputs, t.Labels, t.Variables = copyOf(t.Inputs), copyOf(t.Labels), copyOf(t.Variables)
	t.Criteria, t.Checks, t.WorkspaceRoots = slices.Clone(t.Criteria), slices.Clone(t.Checks), slices.Clone(t.WorkspaceRoots)
	t.Budget = proto.CloneOf(t.Budget)
	if t.Policy != nil {
		p := *t.Policy
		p.Tools, p.Skills, p.MCP, p.Ask = slices.Clone(p.Tools), slices.Clone(p.Skills), slices.Clone(p.MCP), slices.Clone(p.Ask)
		p.Hosts = slices.Clone(p.Hosts)
		t.Policy = &p
	}
	return t
}

func copyOf[V any](original map[string]V) map[string]V {
	copied := make(map[string]V, len(original))
	maps.Copy(copied, original)
	return copied
}
