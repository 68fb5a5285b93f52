package orders

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/uuid"
)

func TestCreate(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(Create))
	defer server.Close()

	response, err := http.Post(server.URL, "text/plain", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		t.Errorf("status = %d, want 201", response.StatusCode)
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := uuid.ParseBytes(body); err != nil {
		t.Errorf("body = %q: %v", body, err)
	}
}
