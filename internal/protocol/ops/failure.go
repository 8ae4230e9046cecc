package ops

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// Unsent reports whether a call failed because the server could not be reached.
func Unsent(err error) bool {
	_, unsent := errors.AsType[unreachable](err)
	return unsent
}

// unreachable is why a request was never sent.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// failure reads an answer that has an error status.
func failure(resp *http.Response) error {
	var body httpwire.Failure
	err := json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&body)
	if err == nil && body.Error != nil && body.Error.Code != "" {
		return body.Error
	}
	code := fault.Internal
	if resp.StatusCode >= http.StatusInternalServerError {
		code = fault.OutcomeUnknown // a gateway may have passed the request on
	}
	return fault.New(code, "something other than berth answered with %s", resp.Status).
		WithHint("check the server's URL, and any proxy in front of it")
}

// unanswered separates a request that was never sent from one that may have
// been carried out.
func unanswered(ctx context.Context, to Target, err error) error {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	if cert, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.New(fault.Invalid, "the server's certificate is not trusted; nothing was sent: %w", cert).
			WithHint("add its authority to the system's, or name that in SSL_CERT_FILE")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && ctx.Err() == nil {
		return fault.New(fault.Internal, "the server cannot be reached; nothing was sent: %w", unreachable{op}).
			WithHint("check that berth serve is running at %s", to.Base)
	}
	return httpwire.Lost(ctx, err)
}
