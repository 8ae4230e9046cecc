// Package httpwire is what the HTTP API and its client must agree on: header
// names, how a request becomes a URL, and the frames of a streamed answer.
package httpwire

import (
	"encoding/base64"
	"encoding/json"
	"net/netip"
	"net/url"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

// Prefix starts the path of every operation.
const Prefix = "/v1"

// HealthPath answers anyone for as long as the server runs.
const HealthPath = "/healthz"

// A workspace's path segment is its id, unless the query has InParam: then it
// is a name in the repository that contains that directory, or Here for the
// workspace that contains it.
const (
	InParam = "in"
	Here    = "-"
)

// Request headers.
const (
	EnvHeader         = "Berth-Env"
	IdempotencyHeader = "Idempotency-Key"
	AssignmentHeader  = "Berth-Assignment"
	EpochHeader       = "Berth-Epoch"
	// RequestIDHeader is in the answer too.
	RequestIDHeader = "X-Request-Id"
)

// Media types.
const (
	JSON = "application/json"
	// Frames is a sequence of [Frame] values, one to a line.
	Frames = "application/vnd.berth.frames"
)

// None is the request or result of an operation that has none.
type None struct{}

// Frame is one part of a streamed answer. At most one field is set; a frame
// with none only keeps the connection alive. Result or Error ends the answer,
// so one that stops without either was cut short.
type Frame struct {
	Progress *api.Progress `json:"progress,omitempty"`
	// Item is an element of a sequence, or a socket's control message.
	Item json.RawMessage `json:"item,omitempty"`
	// Data is the number of raw bytes that follow the frame's line.
	Data   int64           `json:"data,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *fault.Error    `json:"error,omitempty"`
}

// Failure is the body of every answer with an error status, and what the CLI
// prints for a failure under --json.
type Failure struct {
	Error *fault.Error `json:"error"`
}

// EncodeEnv packs an environment, which may hold any bytes, into a header value.
func EncodeEnv(env []string) string {
	return base64.StdEncoding.EncodeToString([]byte(strings.Join(env, "\x00")))
}

// DecodeEnv reverses [EncodeEnv].
func DecodeEnv(header string) ([]string, error) {
	packed, err := base64.StdEncoding.DecodeString(header)
	if err != nil {
		return nil, fault.New(fault.Invalid, "the %s header is not base64: %w", EnvHeader, err).
			WithHint("join NAME=value entries with NUL bytes and encode the whole in base64")
	}
	return strings.FieldsFunc(string(packed), func(r rune) bool { return r == 0 }), nil
}

// Loopback reports whether a host, with or without a port, can only mean this
// machine. It resolves no name.
func Loopback(hostport string) bool {
	host := (&url.URL{Host: hostport}).Hostname()
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}
