package tenter_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"tenter.example/tenter"
)

// Lives of tokens.
const (
	brief   = 500 * time.Millisecond
	lasting = time.Hour
	expired = -time.Hour
)

// issuer is an OpenID issuer on the loopback address, which lasts as long as one test.
type issuer struct {
	url    string
	key    ed25519.PrivateKey
	isDown atomic.Bool
}

var base64URL = base64.RawURLEncoding.EncodeToString

func startIssuer(t *testing.T) *issuer {
	public, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	i := &issuer{key: key}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("content-type", "application/json")
		switch {
		case i.isDown.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/keys":
			fmt.Fprintf(w, `{"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "one", "x": %q}]}`, base64URL(public))
		default:
			fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %q}`, i.url, i.url+"/keys")
		}
	}))
	i.url = "http://" + server.Listener.Addr().String()
	server.Start()
	t.Cleanup(server.Close)
	return i
}

func (i *issuer) flags() []string {
	return []string{"--oidc-issuer", i.url, "--oidc-audience", "tenter"}
}

func (i *issuer) token(life time.Duration) tenter.Token {
	claims := fmt.Appendf(nil, `{"iss": %q, "aud": "tenter", "sub": "eve", "exp": %d}`, i.url, time.Now().Add(life).Unix()+1)
	signed := base64URL([]byte(`{"alg": "EdDSA", "typ": "JWT", "kid": "one"}`)) + "." + base64URL(claims)
	return tenter.Token(signed + "." + base64URL(ed25519.Sign(i.key, []byte(signed))))
}
