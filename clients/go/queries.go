package tenter

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"tenter.example/tenter/tenterv1"
)

// RunView is the state of a run and each of its threads.
type RunView struct {
	Run *tenterv1.Run
	// Threads are in the order they were spawned, the root first.
	Threads []*tenterv1.Thread
	// LastSeq is where to watch from, to miss nothing that the view lacks.
	LastSeq uint64
}

// GetRun returns a run and all its threads.
func (c *Client) GetRun(ctx context.Context, runID string) (*RunView, error) {
	return c.GetRunWith(ctx, runID, GetRunOptions{})
}

// GetRunOptions say how much of a run to read.
type GetRunOptions struct {
	// MaxThreads reads only so many threads, the root first. Zero reads all.
	MaxThreads int
}

// GetRunWith is [Client.GetRun] with options.
func (c *Client) GetRunWith(ctx context.Context, runID string, o GetRunOptions) (*RunView, error) {
	var view *RunView
	threads, err := joinPages("MaxThreads", o.MaxThreads, func(size int32, token string) ([]*tenterv1.Thread, string, error) {
		page, err := unary(ctx, c, c.rpc.GetRun, &tenterv1.GetRunRequest{RunId: runID, PageSize: size, PageToken: token})
		if view == nil {
			view = &RunView{Run: page.GetRun(), LastSeq: page.GetLastSeq()}
		}
		return page.GetThreads(), page.GetNextPageToken(), err
	})
	if err != nil {
		return nil, err
	}
	view.Threads = threads
	return view, nil
}

// RunFilter picks the runs that match every field that is set.
type RunFilter struct {
	State     tenterv1.RunState
	Labels    map[string]string
	SessionID string
	// PendingApproval picks runs in which a call waits for Approve.
	PendingApproval bool
	// Profile is the root's.
	Profile string
	// Outcome picks runs that ended so.
	Outcome tenterv1.Outcome
	// ConfigHash is a run's whole ConfigHash.
	ConfigHash string
	// SpawnedAfter and SpawnedBefore leave out a run that was spawned at just that time. The zero time is no bound.
	SpawnedAfter, SpawnedBefore time.Time
	// PageSize is how many are fetched at a time.
	PageSize int32
	// ConversationID picks the runs of all that conversation's branches.
	ConversationID string
	// Principal picks that principal's. Another's takes see_all or control_all.
	Principal string
}

// ListRuns yields runs, newest first, and fetches pages as they are needed. An error is the last thing yielded.
func (c *Client) ListRuns(ctx context.Context, f RunFilter) iter.Seq2[*tenterv1.Run, error] {
	return paged(func(token string) ([]*tenterv1.Run, string, error) {
		page, err := unary(ctx, c, c.rpc.ListRuns, &tenterv1.ListRunsRequest{
			State: f.State, Labels: f.Labels, SessionId: f.SessionID, PendingApproval: f.PendingApproval, PageSize: f.PageSize,
			Profile: f.Profile, Outcome: f.Outcome, ConfigHash: f.ConfigHash, ConversationId: f.ConversationID,
			SpawnedAfter: timestampOrNil(f.SpawnedAfter), SpawnedBefore: timestampOrNil(f.SpawnedBefore),
			Principal: f.Principal, PageToken: token,
		})
		return page.GetRuns(), page.GetNextPageToken(), err
	})
}

// PendingFilter picks the approvals and questions whose run matches every field that is set.
type PendingFilter struct {
	ConversationID string
	Labels         map[string]string
	// PageSize is how many are fetched at a time.
	PageSize int32
	// Principal picks that principal's. Another's takes see_all or control_all.
	Principal string
}

// ListPending yields the approvals and questions that wait, the newest run's first. It pages as ListRuns does.
func (c *Client) ListPending(ctx context.Context, f PendingFilter) iter.Seq2[*tenterv1.Pending, error] {
	return paged(func(token string) ([]*tenterv1.Pending, string, error) {
		page, err := unary(ctx, c, c.rpc.ListPending, &tenterv1.ListPendingRequest{
			ConversationId: f.ConversationID, Labels: f.Labels, Principal: f.Principal, PageSize: f.PageSize, PageToken: token,
		})
		return page.GetPending(), page.GetNextPageToken(), err
	})
}

// ListConversationsOptions say how to list conversations.
type ListConversationsOptions struct {
	// PageSize is how many are fetched at a time.
	PageSize int32
}

// ListConversations yields conversations, the one with the newest message first. It pages as ListRuns does.
func (c *Client) ListConversations(
	ctx context.Context, o ListConversationsOptions,
) iter.Seq2[*tenterv1.Conversation, error] {
	return paged(func(token string) ([]*tenterv1.Conversation, string, error) {
		request := &tenterv1.ListConversationsRequest{PageSize: o.PageSize, PageToken: token}
		page, err := unary(ctx, c, c.rpc.ListConversations, request)
		return page.GetConversations(), page.GetNextPageToken(), err
	})
}

// ConversationCallOptions say whose conversation an id names.
type ConversationCallOptions struct {
	// Principal defaults to the caller.
	Principal string
}

// GetConversation returns a conversation in brief: its last run, and whether it is busy.
func (c *Client) GetConversation(
	ctx context.Context, conversationID string, o ConversationCallOptions,
) (*tenterv1.Conversation, error) {
	request := &tenterv1.GetConversationRequest{ConversationId: conversationID, Principal: o.Principal, PageSize: 1}
	page, err := unary(ctx, c, c.rpc.GetConversation, request)
	return page.GetConversation(), err
}

// ListMessagesOptions say how to list a conversation's messages.
type ListMessagesOptions struct {
	NewestFirst bool
	// Principal says whose conversation it is, and defaults to the caller.
	Principal string
	// PageSize is how many are fetched at a time.
	PageSize int32
}

// ListMessages yields the messages of a conversation's current branch, oldest first. It pages as ListRuns does.
func (c *Client) ListMessages(
	ctx context.Context, conversationID string, o ListMessagesOptions,
) iter.Seq2[*tenterv1.ConversationMessage, error] {
	return paged(func(token string) ([]*tenterv1.ConversationMessage, string, error) {
		page, err := unary(ctx, c, c.rpc.GetConversation, &tenterv1.GetConversationRequest{
			ConversationId: conversationID, NewestFirst: o.NewestFirst, Principal: o.Principal,
			PageSize: o.PageSize, PageToken: token,
		})
		return page.GetMessages(), page.GetNextPageToken(), err
	})
}

func timestampOrNil(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// ListProfiles returns the profiles that a run can start at, and the default one unless the config has several roots.
func (c *Client) ListProfiles(ctx context.Context) (profiles []*tenterv1.Profile, root string, err error) {
	listing, err := c.ListProfilesInFull(ctx)
	return listing.GetProfiles(), listing.GetRoot(), err
}

// ListProfilesInFull is [Client.ListProfiles] with the Workspaces and Models that the caller may name in a [Task].
func (c *Client) ListProfilesInFull(ctx context.Context) (*tenterv1.ListProfilesResponse, error) {
	listing, err := unary(ctx, c, c.rpc.ListProfiles, &tenterv1.ListProfilesRequest{})
	for listing.GetNextPageToken() != "" {
		page, err := unary(ctx, c, c.rpc.ListProfiles, &tenterv1.ListProfilesRequest{PageToken: listing.NextPageToken})
		if err != nil {
			return nil, err
		}
		listing.Profiles = append(listing.Profiles, page.GetProfiles()...)
		listing.NextPageToken = page.GetNextPageToken()
	}
	return listing, err
}

// UsageFilter picks the runs that count, which match every field that is set, and says how to group them.
type UsageFilter struct {
	// StartTime and EndTime are widened to whole hours. The zero time is no bound.
	StartTime, EndTime time.Time
	// GroupBy has any of principal, profile, model, hour, day, month and label.<key>. With none, there are no rows.
	GroupBy []string
	// Principal, if it is another's, takes the right see_all or control_all.
	Principal string
	// Labels are the root's. Usage must be kept by each key, here and in GroupBy.
	Labels map[string]string
	// PageSize is how many rows and quotas are fetched at a time.
	PageSize int32
}

// GetUsage returns what runs have used, as a Total and in Rows, and what is left of the Quotas. All pages are joined.
func (c *Client) GetUsage(ctx context.Context, f UsageFilter) (*tenterv1.GetUsageResponse, error) {
	request := &tenterv1.GetUsageRequest{
		StartTime: timestampOrNil(f.StartTime), EndTime: timestampOrNil(f.EndTime), GroupBy: f.GroupBy,
		Principal: f.Principal, Labels: f.Labels, PageSize: f.PageSize,
	}
	usage, err := unary(ctx, c, c.rpc.GetUsage, request)
	for usage.GetNextPageToken() != "" {
		request.PageToken = usage.NextPageToken
		page, err := unary(ctx, c, c.rpc.GetUsage, request)
		if err != nil {
			return nil, err
		}
		usage.Rows, usage.Quotas = append(usage.Rows, page.GetRows()...), append(usage.Quotas, page.GetQuotas()...)
		usage.NextPageToken = page.GetNextPageToken()
	}
	return usage, err
}

// GetCaller returns whom the token stands for, and its rights and scopes.
func (c *Client) GetCaller(ctx context.Context) (*tenterv1.GetCallerResponse, error) {
	return unary(ctx, c, c.rpc.GetCaller, &tenterv1.GetCallerRequest{})
}

// GetChange returns an ended thread's change, as a patch for `git apply`.
func (c *Client) GetChange(ctx context.Context, threadID string) ([]byte, error) {
	return c.GetChangeWith(ctx, threadID, GetChangeOptions{})
}

// GetChangeOptions pick a part of a thread's change.
type GetChangeOptions struct {
	// AtSeq makes the patch lead to the thread's files at this event. The thread need not have ended.
	AtSeq uint64
	// AfterSeq, with AtSeq, leaves out what the thread had changed by this earlier event.
	AfterSeq uint64
}

// GetChangeWith is [Client.GetChange] with options.
func (c *Client) GetChangeWith(ctx context.Context, threadID string, o GetChangeOptions) ([]byte, error) {
	request := &tenterv1.GetChangeRequest{ThreadId: threadID, AtSeq: o.AtSeq, AfterSeq: o.AfterSeq}
	responses, err := collect(ctx, c, c.rpc.GetChange, request)
	var patch []byte
	for _, response := range responses {
		patch = append(patch, response.GetPatch()...)
	}
	return patch, err
}

// GetValue returns the value under a blackboard key, or under the key of a reference in an event.
func (c *Client) GetValue(ctx context.Context, runID, key string) (Value, error) {
	responses, err := collect(ctx, c, c.rpc.GetValue, &tenterv1.GetValueRequest{RunId: runID, Key: key})
	if err != nil {
		return nil, err
	}
	pieces := make([]*tenterv1.Value, len(responses))
	for i, response := range responses {
		pieces[i] = response.GetPiece()
	}
	return joinPieces(pieces...)
}

// GetTableOptions say how much of a stored table to read.
type GetTableOptions struct {
	// MaxRows reads only so many rows. Zero reads all.
	MaxRows int
}

// GetTable returns a stored table's columns and rows, as the server reads them from its file. The key is as for
// [Client.GetValue]. Any other kind of value gives [ErrNotATable].
func (c *Client) GetTable(
	ctx context.Context, runID, key string, o GetTableOptions,
) (*tenterv1.GetTableResponse, error) {
	// Each page has the columns, counts and notes.
	var table *tenterv1.GetTableResponse
	rows, err := joinPages("MaxRows", o.MaxRows, func(size int32, token string) (_ []*tenterv1.TableRow, _ string, err error) {
		request := &tenterv1.GetTableRequest{RunId: runID, Key: key, PageSize: size, PageToken: token}
		table, err = unary(ctx, c, c.rpc.GetTable, request)
		return table.GetRows(), table.GetNextPageToken(), err
	})
	if err != nil {
		return nil, err
	}
	table.Rows = rows
	return table, nil
}

// GetPrompt returns the request of the llm_call event with this seq, in the shape of Chat Completions whichever API
// served it. Read it with [Decode].
func (c *Client) GetPrompt(ctx context.Context, runID string, seq uint64) (JSON, error) {
	responses, err := collect(ctx, c, c.rpc.GetPrompt, &tenterv1.GetPromptRequest{RunId: runID, Call: seq})
	if err != nil {
		return "", err
	}
	var document []byte
	for _, response := range responses {
		document = append(document, response.GetJson()...)
	}
	// A proxy may close the stream OK before its last piece.
	if !json.Valid(document) {
		return "", unfinished(io.EOF)
	}
	return JSON(document), nil
}

// Resolve converts a value from an event, and fetches one that was too large for the event. No value gives nil.
func (c *Client) Resolve(ctx context.Context, value *tenterv1.Value) (Value, error) {
	if value.GetKind() == nil {
		return nil, nil
	}
	if reference := value.GetReference(); reference != nil {
		return c.GetValue(ctx, reference.GetRunId(), reference.GetKey())
	}
	return joinPieces(value)
}
