package tenter_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"tenter.example/tenter"
	"tenter.example/tenter/tenterv1"
)

const (
	adaToken    = "ada-" + secret
	bobToken    = "bob-" + secret
	auditToken  = "audit-" + secret
	workerToken = "worker-" + secret
)

func startTenants(t *testing.T) (*server, *issuer) {
	i := startIssuer(t)
	return startServer(t, tenants, append(i.flags(), "--tokens", tenants+"/tokens.yaml")...), i
}

func (s *server) with(token tenter.Token) tenter.Connection {
	return tenter.Connection{Server: s.connection().Server, Token: token}
}

// asking gives next the number of each request for a token, from 1, and counts them.
func (s *server) asking(next func(n int32) (tenter.Token, error)) (tenter.Connection, *atomic.Int32) {
	asked := new(atomic.Int32)
	source := tenter.TokenFunc(func(context.Context) (tenter.Token, error) { return next(asked.Add(1)) })
	return tenter.Connection{Server: s.connection().Server, TokenSource: source}, asked
}

// attachGated starts a worker whose function gives the call's principal, once open has been called.
func attachGated(t *testing.T, s *server) (open func()) {
	opened, open := gate(t)
	startWorker(t, s.with(workerToken), func(_ context.Context, call *tenter.Call) (any, error) {
		<-opened
		return call.Principal, nil
	})
	return open
}

func forCustomer(name string) tenter.Task {
	return tenter.Task{Goal: "Go", Profile: "quick", Labels: map[string]string{"customer": name}}
}

func TestCallerIsToldItsRightsAndScopes(t *testing.T) {
	server, issuer := startTenants(t)
	bob := must(connect(t, server.with(bobToken)).GetCaller(t.Context()))(t)
	equal(t, []any{bob.Principal, bob.Profiles.GetNames(), bob.Labels, slices.Contains(bob.Rights, "call")},
		[]any{"bob", []string{"quick"}, map[string]string{"customer": "shop"}, true})
	eve := must(connect(t, server.with(issuer.token(lasting))).GetCaller(t.Context()))(t)
	equal(t, []any{eve.Principal, eve.ExpireTime != nil}, []any{"oidc:eve", true})
}

func TestUsageIsJoinedFromItsPagesAndFiltered(t *testing.T) {
	server, _ := startTenants(t)
	ada := connect(t, server.with(adaToken))
	must(ada.Run(t.Context(), forCustomer("a")))(t)
	must(ada.Run(t.Context(), forCustomer("b")))(t)
	must(connect(t, server.with(bobToken)).Run(t.Context(), forCustomer("shop")))(t)

	byCustomer := []string{"label.customer"}
	usage := must(ada.GetUsage(t.Context(), tenter.UsageFilter{GroupBy: byCustomer, PageSize: 1}))(t)
	equal(t, proto.Equal(usage, must(ada.GetUsage(t.Context(), tenter.UsageFilter{GroupBy: byCustomer}))(t)), true)
	equal(t, []any{usage.Total.Runs, len(usage.Rows), usage.Rows[1].Group["label.customer"]}, []any{uint64(2), 2, "b"})
	equal(t, usage.LabelKeys, []string{"customer"})
	isSpent := func(q *tenterv1.QuotaStatus) bool { return q.Value == "b" && q.Tokens.Left == 0 }
	equal(t, slices.ContainsFunc(usage.Quotas, isSpent), true)

	audit, later := connect(t, server.with(auditToken)), time.Now().Add(2*time.Hour)
	for filter, runs := range map[*tenter.UsageFilter]uint64{
		{EndTime: later}:                      3,
		{EndTime: later.Add(-24 * time.Hour)}: 0,
		{StartTime: later}:                    0,
		{Principal: "bob"}:                    1,
		{Labels: forCustomer("a").Labels}:     1,
	} {
		equal(t, must(audit.GetUsage(t.Context(), *filter))(t).GetTotal().GetRuns(), runs)
	}
}

func TestListsAreFilteredByPrincipal(t *testing.T) {
	server, _ := startTenants(t)
	ada, audit := connect(t, server.with(adaToken)), connect(t, server.with(auditToken))
	must(ada.Run(t.Context(), forCustomer("a")))(t)
	must(connect(t, server.with(bobToken)).Run(t.Context(), forCustomer("shop")))(t)
	runs := must(gather(audit.ListRuns(t.Context(), tenter.RunFilter{Principal: "bob"})))(t)
	equal(t, []any{len(runs), runs[0].Principal}, []any{1, "bob"})
	is(t, errorOf(gather(ada.ListRuns(t.Context(), tenter.RunFilter{Principal: "bob"}))), tenter.ErrNotPermitted)
	is(t, errorOf(gather(ada.ListPending(t.Context(), tenter.PendingFilter{Principal: "bob"}))), tenter.ErrNotPermitted)
}

func TestQuotaIsReturnedAndNotWaitedFor(t *testing.T) {
	server, _ := startTenants(t)
	connection, asked := server.asking(func(int32) (tenter.Token, error) { return adaToken, nil })
	client := connect(t, connection)
	refusal := func(customer string) *tenter.Error {
		asked.Store(0)
		err := errorOf(client.Run(t.Context(), forCustomer(customer)))
		is(t, err, tenter.ErrQuotaExceeded)
		equal(t, asked.Load(), 1)
		return asError(t, err)
	}
	must(client.Run(t.Context(), forCustomer("a")))(t)
	equal(t, refusal("a").RetryAfter > 0, true)
	equal(t, refusal("a").Metadata(),
		map[string]string{"per": "label.customer", "value": "a", "limit": "max_tokens", "window": "month"})

	attachGated(t, server)
	must(client.Spawn(t.Context(), work))(t)
	equal(t, refusal("b").RetryAfter, time.Second)
	equal(t, refusal("b").Metadata(), map[string]string{"per": "principal", "value": "ada", "limit": "max_live_runs"})
}

func TestRunHasItsPriorityAndCallItsPrincipal(t *testing.T) {
	server, _ := startTenants(t)
	attachGated(t, server)()
	client, batch := connect(t, server.with(adaToken)), tenter.Task{Goal: "Go", Priority: tenterv1.Priority_PRIORITY_BATCH}
	chat := client.Conversation("c1", batch)
	for result, priority := range map[*tenter.Result]tenterv1.Priority{
		must(client.Run(t.Context(), batch))(t):                 batch.Priority,
		must(must(chat.Send(t.Context(), "Go"))(t).Result())(t): batch.Priority,
		must(client.Run(t.Context(), work))(t):                  tenterv1.Priority_PRIORITY_UNSPECIFIED,
	} {
		outputIs(t, result, tenter.Text("ada"))
		equal(t, must(client.GetRun(t.Context(), result.RunID))(t).Run.Priority, priority)
	}
}

func TestStreamOutlastsItsTokens(t *testing.T) {
	for _, cancels := range []bool{false, true} {
		t.Run(fmt.Sprint("CancelOnDisconnect=", cancels), func(t *testing.T) {
			server, issuer := startTenants(t)
			open := attachGated(t, server)
			connection, _ := server.asking(func(n int32) (tenter.Token, error) {
				// More of them expire than may do so in a row.
				if n < 5 {
					return issuer.token(brief), nil
				}
				open()
				return issuer.token(lasting), nil
			})
			thread := must(connect(t, connection).Spawn(t.Context(), tenter.Task{Goal: "Go", CancelOnDisconnect: cancels}))(t)
			must(readTo(thread, ""))(t).checkWhole(t)
			outputIs(t, must(thread.Result())(t), tenter.Text("oidc:eve"))
		})
	}
}

func TestCallIsRepeatedWithANewTokenWhateverThePatience(t *testing.T) {
	server, issuer := startTenants(t)
	connection, _ := server.asking(func(n int32) (tenter.Token, error) {
		return issuer.token([]time.Duration{lasting, expired}[n%2]), nil
	})
	client := connect(t, connection)
	client.Patience = 0
	equal(t, must(client.GetCaller(t.Context()))(t).Principal, "oidc:eve")
	// The attempt that was refused cannot have deleted it.
	is(t, client.Conversation("none", tenter.Task{}).Delete(t.Context()), tenter.ErrConversationNotFound)
}

func TestExpiredTokenThatIsNotReplacedIsAnErrorAndNeverShows(t *testing.T) {
	server, issuer := startTenants(t)
	stale := issuer.token(expired)
	renewing, asked := server.asking(func(int32) (tenter.Token, error) { return stale, nil })
	for _, connection := range []tenter.Connection{server.with(stale), renewing} {
		client, worker := connect(t, connection), startWorker(t, connection, returning(nil))
		for _, err := range []error{
			errorOf(worker.wait()), errorOf(client.GetCaller(t.Context())), errorOf(client.Run(t.Context(), work)),
		} {
			is(t, err, tenter.ErrTokenExpired)
			things := []any{err, client, connection, worker.logged(), string(must(json.Marshal(connection))(t))}
			equal(t, strings.Contains(fmt.Sprintf("%[1]v %+[1]v %#[1]v", things), string(stale)), false)
		}
	}
	equal(t, asked.Load(), 3*4)
}

func TestFixedTokenEndsItsStreamButNotTheRun(t *testing.T) {
	server, issuer := startTenants(t)
	open := attachGated(t, server)
	thread := must(connect(t, server.with(issuer.token(lasting))).Spawn(t.Context(), work))(t)
	watch := connect(t, server.with(issuer.token(brief))).Watch(t.Context(), thread.ID(), tenter.WatchOptions{})
	is(t, errorOf(watch.Result()), tenter.ErrTokenExpired)
	open()
	outputIs(t, must(thread.Result())(t), tenter.Text("oidc:eve"))
}

var errNoToken = errors.New("no token today")

func TestTokenSourceThatFailsFailsTheCall(t *testing.T) {
	server, _ := startTenants(t)
	failing, _ := server.asking(func(int32) (tenter.Token, error) { return "", errNoToken })
	is(t, errorOf(connect(t, failing).Run(t.Context(), work)), errNoToken)
	is(t, errorOf(connect(t, failing).GetCaller(t.Context())), errNoToken)

	broken, _ := server.asking(func(int32) (tenter.Token, error) { return "a\n" + secret, nil })
	err := errorOf(connect(t, broken).GetCaller(t.Context()))
	contains(t, fmt.Sprint(err), "printable")
	hidesSecret(t, err)

	broken.Token = adaToken
	contains(t, fmt.Sprint(errorOf(tenter.NewClient(broken))), "not both")
}

func TestIssuerThatIsAwayIsWaitedFor(t *testing.T) {
	issuer := startIssuer(t)
	issuer.isDown.Store(true)
	server := startServer(t, tenants, issuer.flags()...)
	hasty := connect(t, server.with(issuer.token(lasting)))
	hasty.Patience = 0
	is(t, errorOf(hasty.GetCaller(t.Context())), tenter.ErrIssuerUnavailable)
	connection, _ := server.asking(func(n int32) (tenter.Token, error) {
		issuer.isDown.Store(n < 2)
		return issuer.token(lasting), nil
	})
	equal(t, must(connect(t, connection).GetCaller(t.Context()))(t).Principal, "oidc:eve")
}

func TestWorkerOutlastsItsTokensAndASourceThatFails(t *testing.T) {
	server, issuer := startTenants(t)
	connection, asked := server.asking(func(n int32) (tenter.Token, error) {
		switch {
		case n == 1:
			return "", errNoToken
		case n < 6:
			return issuer.token(brief), nil
		}
		return issuer.token(lasting), nil
	})
	startWorker(t, connection, returning("Done.")).logs(t, errNoToken.Error())
	until(t, func() bool { return asked.Load() == 6 })
	outputIs(t, must(connect(t, server.with(adaToken)).Run(t.Context(), work))(t), tenter.Text("Done."))
}

func TestAnswerWaitsForRoomToWakeItsRun(t *testing.T) {
	server := startServer(t, "../crowded")
	hasty := server.client()
	hasty.Patience = 0
	var busy *tenter.Thread
	for _, goal := range []string{"Pick a colour", "Pick a colour", "Work"} {
		// It gets in once the run before it sleeps.
		until(t, func() bool {
			busy, _ = hasty.Spawn(t.Context(), tenter.Task{Goal: goal, Interactive: true})
			return busy != nil
		})
	}
	pending := must(gather(hasty.ListPending(t.Context(), tenter.PendingFilter{})))(t)
	first, second := pending[0].GetQuestion().GetQuestionId(), pending[1].GetQuestion().GetQuestionId()
	must(hasty.Answer(t.Context(), first, "Red"))(t)
	is(t, errorOf(hasty.Answer(t.Context(), second, "Blue")), tenter.ErrTooManyRuns)
	connection, asked := server.asking(func(n int32) (tenter.Token, error) {
		if n == 2 {
			return "", errorOf(busy.Cancel(t.Context(), ""))
		}
		return "", nil
	})
	must(connect(t, connection).Answer(t.Context(), second, "Blue"))(t)
	equal(t, asked.Load() >= 2, true)
}
