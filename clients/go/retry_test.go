package tenter_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"tenter.example/tenter"
	"tenter.example/tenter/tenterv1"
)

func TestCommandsWhoseAnswersAreLostHappenOnce(t *testing.T) {
	ctx, server := t.Context(), startServer(t, scenario)
	proxy := startProxy(t, "127.0.0.1", server)
	direct, client := server.client(), connect(t, proxy.connection())
	countRuns := func() int { return len(runIDs(t, direct, tenter.RunFilter{})) }
	deafen := func() {
		runIDs(t, client, tenter.RunFilter{})
		proxy.isDeaf.Store(true)
	}

	deafen()
	spawned := background(func() (*tenter.Thread, error) { return client.Spawn(ctx, stalled) })
	until(t, func() bool { return countRuns() > 0 })
	proxy.cut()
	thread := must(spawned())(t)
	equal(t, countRuns(), 1)
	firstOf(t, thread, "llm_call")

	deafen()
	delivered := background(func() (bool, error) { return thread.Steer(ctx, goOn) })
	must(direct.Watch(ctx, thread.ID(), tenter.WatchOptions{}).Result())(t)
	proxy.cut()
	equal(t, must(delivered())(t), true)
	equal(t, len(must(readTo(thread, ""))(t).of("steered")), 1)

	deafen()
	deleted := background(func() (any, error) { return nil, client.DeleteRun(ctx, thread.ID()) })
	until(t, func() bool { return countRuns() == 0 })
	proxy.cut()
	must(deleted())(t)
}

type reply func(http.ResponseWriter)

func withStatus(code string, bodies ...[]byte) reply {
	return func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", code)
		for _, body := range bodies {
			w.Write(append([]byte{0, 0, 0, 0, byte(len(body))}, body...))
		}
	}
}

// gateway stands for an HTTP/2 proxy. It gives the replies in turn, the last for ever, and notes each Steer's id.
func gateway(t *testing.T, replies ...reply) (client *tenter.Client, seen func() []string) {
	var mu sync.Mutex
	var ids []string
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request tenterv1.SteerRequest
		if body, _ := io.ReadAll(r.Body); len(body) < 5 || proto.Unmarshal(body[5:], &request) != nil {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		ids = append(ids, request.GetRequestId())
		replies[min(len(ids), len(replies))-1](w)
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return connect(t, tenter.Connection{Server: server.URL}), func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(ids)
	}
}

func TestEachWayAProxyReportsALostServerIsRetried(t *testing.T) {
	settled := &tenterv1.Event_SteerSettled{SteerSettled: &tenterv1.SteerSettled{Delivered: new(true)}}
	answer := must(proto.Marshal(&tenterv1.Update{Kind: &tenterv1.Update_Event{Event: &tenterv1.Event{Kind: settled}}}))(t)
	client, seen := gateway(t,
		func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) },
		func(http.ResponseWriter) { panic(http.ErrAbortHandler) }, // resets the stream
		withStatus("1"),
		withStatus("2"),
		withStatus("0"),
		withStatus("0", answer),
	)

	equal(t, must(client.Steer(t.Context(), "thread", goOn))(t), true)
	ids := seen()
	equal(t, ids, slices.Repeat(ids[:1], 6))
	equal(t, ids[0] != "", true)
}

func TestPromptIsWholeOrAnError(t *testing.T) {
	head := must(proto.Marshal(&tenterv1.GetPromptResponse{Json: `{"model":"m",`}))(t)
	tail := must(proto.Marshal(&tenterv1.GetPromptResponse{Json: `"messages":[]}`}))(t)
	client, _ := gateway(t, withStatus("14", head), withStatus("0", head, tail), withStatus("0", head))

	equal(t, must(client.GetPrompt(t.Context(), "run", 3))(t), `{"model":"m","messages":[]}`)
	equal(t, asError(t, errorOf(client.GetPrompt(t.Context(), "run", 3))).Code, codes.Unavailable)
}

func TestWatchWaitsThroughTheHeartbeatsOfAParkedRun(t *testing.T) {
	parked := &tenterv1.Update_Heartbeat{Heartbeat: &tenterv1.Heartbeat{ParkedReason: "No replay."}}
	ended := &tenterv1.Event{Seq: 1, ThreadId: "run", Kind: &tenterv1.Event_Ended{}}
	client, _ := gateway(t, withStatus("0",
		must(proto.Marshal(&tenterv1.Update{Kind: parked}))(t),
		must(proto.Marshal(&tenterv1.Update{Kind: &tenterv1.Update_Event{Event: ended}}))(t),
	))
	client.Patience = 0

	must(readTo(client.Watch(t.Context(), "run", tenter.WatchOptions{}), ""))(t).checkWhole(t)
}

func TestPatienceRunsOut(t *testing.T) {
	client, _ := gateway(t, withStatus("14"))
	client.Patience = 200 * time.Millisecond
	equal(t, asError(t, errorOf(client.Steer(t.Context(), "thread", goOn))).Code, codes.Unavailable)
}

func TestOtherErrorsAreNotRetried(t *testing.T) {
	client, seen := gateway(t, withStatus("7"))
	client.Patience = 24 * time.Hour
	equal(t, asError(t, errorOf(client.Steer(t.Context(), "thread", goOn))).Code, codes.PermissionDenied)
	contains(t, asError(t, errorOf(client.Steer(t.Context(), "\xff", goOn))).Message, "UTF-8")
	equal(t, len(seen()), 1)
}

func TestContextStopsTheRetrying(t *testing.T) {
	client, seen := gateway(t, withStatus("14"))
	ctx, cancel := context.WithCancel(t.Context())
	steered := background(func() (bool, error) { return client.Steer(ctx, "thread", goOn) })
	until(t, func() bool { return len(seen()) > 1 })
	cancel()
	is(t, errorOf(steered()), context.Canceled)
}
