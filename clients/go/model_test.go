package tenter_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

// model is a loopback Chat Completions endpoint whose answers the test writes piece by piece.
type model struct {
	url   string
	calls chan modelCall
}

// modelCall takes the lines of one answer. Closing it cuts the answer off.
type modelCall chan string

func startModel(t *testing.T) *model {
	m := &model{calls: make(chan modelCall, 8)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		call := make(modelCall)
		m.calls <- call
		for {
			select {
			case <-r.Context().Done():
				return
			case line, isOpen := <-call:
				if !isOpen {
					panic(http.ErrAbortHandler)
				}
				fmt.Fprintf(w, "data: %s\n\n", line)
				w.(http.Flusher).Flush()
			}
		}
	}))
	t.Cleanup(server.Close)
	m.url = server.URL + "/v1"
	return m
}

func (c modelCall) say(text string) {
	content, _ := json.Marshal(text)
	c <- fmt.Sprintf(`{"choices": [{"delta": {"content": %s}}]}`, content)
}

func (c modelCall) finishWith(text string) {
	c.say(text)
	c <- `{"choices": [{"delta": {}, "finish_reason": "stop"}]}` + "\n\ndata: [DONE]"
}
