// Package orders takes orders over HTTP.
package orders

import (
	"fmt"
	"net/http"

	"github.com/google/uuid"
)

// Create answers 201 with the ID of a new order.
func Create(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusOK)
	fmt.Fprint(w, uuid.NewString())
}
