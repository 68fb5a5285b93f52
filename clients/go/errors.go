package tenter

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ErrClosed is returned by a [Client], a [Thread] or [RunChanges] that has been closed.
var ErrClosed = errors.New("tenter: closed")

// Reason says why the server refused a call. Test for one with [errors.Is].
type Reason string

func (r Reason) Error() string { return string(r) }

// The comments in the protos say which call gives which reason. More may be added.
const (
	ErrAmbiguousRoot        Reason = "AMBIGUOUS_ROOT"
	ErrApprovalNotFound     Reason = "APPROVAL_NOT_FOUND"
	ErrApprovalSettled      Reason = "APPROVAL_SETTLED"
	ErrArgumentsNotEditable Reason = "ARGUMENTS_NOT_EDITABLE"
	ErrBadToken             Reason = "BAD_TOKEN"
	ErrBudgetExceeded       Reason = "BUDGET_EXCEEDED"
	ErrCallNotFound         Reason = "CALL_NOT_FOUND"
	ErrChecksCannotRun      Reason = "CHECKS_CANNOT_RUN"
	ErrConversationBusy     Reason = "CONVERSATION_BUSY"
	ErrConversationFull     Reason = "CONVERSATION_FULL"
	ErrConversationNotFound Reason = "CONVERSATION_NOT_FOUND"
	ErrCursorAhead          Reason = "CURSOR_AHEAD"
	ErrFieldTooLarge        Reason = "FIELD_TOO_LARGE"
	ErrFilesElsewhere       Reason = "FILES_ELSEWHERE"
	ErrFilesNotRecorded     Reason = "FILES_NOT_RECORDED"
	ErrInboxFull            Reason = "INBOX_FULL"
	ErrInvalidField         Reason = "INVALID_FIELD"
	ErrIssuerUnavailable    Reason = "ISSUER_UNAVAILABLE"
	ErrNoChange             Reason = "NO_CHANGE"
	ErrNotASubAgent         Reason = "NOT_A_SUB_AGENT"
	ErrNotATable            Reason = "NOT_A_TABLE"
	ErrNotAcceptable        Reason = "NOT_ACCEPTABLE"
	ErrNotPermitted         Reason = "NOT_PERMITTED"
	ErrNotRevertible        Reason = "NOT_REVERTIBLE"
	ErrParentNotDelegating  Reason = "PARENT_NOT_DELEGATING"
	ErrProfileNotFound      Reason = "PROFILE_NOT_FOUND"
	ErrPromptNotRecorded    Reason = "PROMPT_NOT_RECORDED"
	ErrQuestionNotFound     Reason = "QUESTION_NOT_FOUND"
	ErrQuestionSettled      Reason = "QUESTION_SETTLED"
	ErrQuotaExceeded        Reason = "QUOTA_EXCEEDED"
	ErrRequestBuffersFull   Reason = "REQUEST_BUFFERS_FULL"
	ErrRequestIDReused      Reason = "REQUEST_ID_REUSED"
	ErrRequestTooLarge      Reason = "REQUEST_TOO_LARGE"
	ErrReviewerNotSteerable Reason = "REVIEWER_NOT_STEERABLE"
	ErrRunIsContinued       Reason = "RUN_IS_CONTINUED"
	ErrRunNotEnded          Reason = "RUN_NOT_ENDED"
	ErrRunNotFound          Reason = "RUN_NOT_FOUND"
	ErrRunOwnedElsewhere    Reason = "RUN_OWNED_ELSEWHERE"
	ErrRunParked            Reason = "RUN_PARKED"
	ErrSeqPastEnd           Reason = "SEQ_PAST_END"
	ErrShuttingDown         Reason = "SHUTTING_DOWN"
	ErrSourceNotUsable      Reason = "SOURCE_NOT_USABLE"
	ErrStoreDamaged         Reason = "STORE_DAMAGED"
	ErrStoreUnavailable     Reason = "STORE_UNAVAILABLE"
	ErrStreamBuffersFull    Reason = "STREAM_BUFFERS_FULL"
	ErrStreamStalled        Reason = "STREAM_STALLED"
	ErrThreadEnded          Reason = "THREAD_ENDED"
	ErrThreadNotFound       Reason = "THREAD_NOT_FOUND"
	ErrTokenExpired         Reason = "TOKEN_EXPIRED"
	ErrTooManyRuns          Reason = "TOO_MANY_RUNS"
	ErrTooManyWatchers      Reason = "TOO_MANY_WATCHERS"
	ErrUnknownWorker        Reason = "UNKNOWN_WORKER"
	ErrUnknownWorkspace     Reason = "UNKNOWN_WORKSPACE"
	ErrValueNotFound        Reason = "VALUE_NOT_FOUND"
	ErrWorkerMismatch       Reason = "WORKER_MISMATCH"
)

// Error means that the server refused a call, or could not be reached.
type Error struct {
	Code codes.Code
	// Reason is empty if the error is the connection's and not the server's.
	Reason Reason
	// Field is the field of the request that is at fault, such as "assignment.goal".
	Field   string
	Message string
	// RetryAfter is set if the server says when to try again. For a quota, that may be weeks.
	RetryAfter time.Duration
	// metadata is JSON, since a map would make an Error incomparable.
	metadata string
}

// Metadata returns a copy of the ErrorInfo's metadata, or nil if there is none.
// For a quota, it has "per", "value", "limit" and, if the quota has one, "window".
func (e *Error) Metadata() map[string]string {
	var metadata map[string]string
	_ = json.Unmarshal([]byte(e.metadata), &metadata) // It fails only if there is none.
	return metadata
}

func (e *Error) Error() string {
	return fmt.Sprintf("tenter: %s: %s", cmp.Or(string(e.Reason), e.Code.String()), e.Message)
}

// Is reports whether target is the error's [Reason].
func (e *Error) Is(target error) bool { return e.Reason != "" && target == e.Reason }

// fromStatus turns a gRPC status into an *Error, and returns any other error as it is.
func fromStatus(err error) error {
	s, ok := status.FromError(err)
	if !ok || err == nil {
		return err
	}
	e := &Error{Code: s.Code(), Message: s.Message()}
	for _, detail := range s.Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			if detail.GetDomain() == "tenter" {
				e.Reason, e.Field = Reason(detail.GetReason()), detail.GetMetadata()["field"]
				if metadata := detail.GetMetadata(); len(metadata) > 0 {
					encoded, _ := json.Marshal(metadata) // A map of strings cannot fail.
					e.metadata = string(encoded)
				}
			}
		case *errdetails.RetryInfo:
			e.RetryAfter = detail.GetRetryDelay().AsDuration()
		}
	}
	return e
}
