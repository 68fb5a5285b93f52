package tenter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// Token is a secret that does not show when it is printed, logged or marshalled.
type Token string

const redacted = "[redacted]"

// Format implements [fmt.Formatter].
func (Token) Format(f fmt.State, _ rune) { io.WriteString(f, redacted) }

// MarshalText implements [encoding.TextMarshaler].
func (Token) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// TokenSource gives the current token. It is asked for each call, from many goroutines, so it should keep a token until
// shortly before it expires. A client's call returns its error, wrapped. A worker logs it and tries again.
type TokenSource interface {
	Token(context.Context) (Token, error)
}

// TokenFunc makes a function a [TokenSource].
type TokenFunc func(context.Context) (Token, error)

// Token calls f.
func (f TokenFunc) Token(ctx context.Context) (Token, error) { return f(ctx) }

// bearer adds the token to each call. As per-RPC credentials it could not, since gRPC keeps only their errors' text.
type bearer struct{ source TokenSource }

func (c Connection) bearer() (bearer, error) {
	if c.TokenSource == nil {
		token, err := cmp.Or(c.Token, Token(os.Getenv("TENTER_TOKEN"))).checked()
		return bearer{TokenFunc(func(context.Context) (Token, error) { return token, nil })}, err
	}
	if c.Token != "" {
		return bearer{}, errors.New("tenter: set Token or TokenSource, not both")
	}
	return bearer{c.TokenSource}, nil
}

func (t Token) checked() (Token, error) {
	trimmed := strings.TrimSpace(string(t))
	if strings.ContainsFunc(trimmed, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", errors.New("tenter: the token must be printable ASCII")
	}
	return Token(trimmed), nil
}

func (b bearer) authorize(ctx context.Context) (context.Context, error) {
	token, err := b.source.Token(ctx)
	if err != nil {
		return nil, fmt.Errorf("tenter: getting a token: %w", err)
	}
	if token, err = token.checked(); err != nil || token == "" {
		return ctx, err
	}
	// It replaces one that the caller's context brought from some other service's call.
	fields, _ := metadata.FromOutgoingContext(ctx)
	fields = fields.Copy()
	fields.Set("authorization", "Bearer "+string(token))
	return metadata.NewOutgoingContext(ctx, fields), nil
}

func (b bearer) unary(
	ctx context.Context, method string, request, response any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	ctx, err := b.authorize(ctx)
	if err != nil {
		return err
	}
	return invoke(ctx, method, request, response, conn, options...)
}

func (b bearer) stream(
	ctx context.Context, description *grpc.StreamDesc,
	conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	ctx, err := b.authorize(ctx)
	if err != nil {
		return nil, err
	}
	return open(ctx, description, conn, method, options...)
}
