package kube

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth/berth/fault"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 2 * time.Second
	// briefly is how long a failure is tried again that is more likely to last than to pass.
	briefly = time.Second
)

// retry repeats a request, with a growing pause, for as long as patience gives its
// latest failure. client-go has obeyed any Retry-After by then.
func retry(ctx context.Context, patience func(error) time.Duration, do func() error) error {
	began, pause := time.Now(), firstPause
	for err := do(); ; {
		if err == nil || time.Since(began) >= patience(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause/2 + rand.N(pause/2)): // so that those who collided do not again
		}
		pause = min(2*pause, longestPause)
		// The cluster's reason says more than that time ran out.
		if next := do(); next == nil || ctx.Err() == nil {
			err = next
		}
	}
}

// patience is for any request. Each is safe to repeat: a creation that did take place
// is then told that its object exists.
func (c *Client) patience(err error) time.Duration {
	switch code := statusCode(err); {
	case code == http.StatusForbidden && says(err, "status unknown for quota", "error looking up service account"):
		return requestWait // the controllers have yet to catch up with a new quota or namespace
	case code == http.StatusForbidden && says(err, "exceeded quota"):
		return briefly // what a deleted Pod used is given back a moment later
	case code == http.StatusTooManyRequests:
		return requestWait
	case code < http.StatusInternalServerError && code != http.StatusRequestTimeout && !broken(err):
		return 0
	case c.answered.Load():
		return requestWait
	}
	return briefly // a cluster that has never worked is probably the wrong one, or off
}

// patienceToCreate also outlasts a conflict. In a creation that is never about the
// object, but about a ResourceQuota that two creations have updated at once.
func (c *Client) patienceToCreate(err error) time.Duration {
	if Is(err, http.StatusConflict) && !Exists(err) {
		return requestWait
	}
	return c.patience(err)
}

// Exists reports whether a creation failed because its object is there already.
func Exists(err error) bool { return apierrors.IsAlreadyExists(err) }

// broken reports whether a connection failed. A name or a certificate that is wrong stays so.
func broken(err error) bool {
	if lookup, failed := errors.AsType[*net.DNSError](err); failed {
		return !lookup.IsNotFound
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return true
	}
	broken := []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.ECONNREFUSED, syscall.EPIPE}
	for _, cause := range broken {
		if errors.Is(err, cause) {
			return true
		}
	}
	// net/http does not export these.
	return says(err, "http2: client connection lost", "GOAWAY", "stream error:", "server closed idle connection")
}

func says(err error, phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(err.Error(), phrase) {
			return true
		}
	}
	return false
}

// explainQuota tells a quota's refusal from a lack of rights, which has the same status.
func explainQuota(err error) error {
	switch {
	case !Is(err, http.StatusForbidden):
		return err
	case says(err, "exceeded quota"):
		return fault.New(fault.Limit, "the cluster's quota has no room for this workspace: %w", err).
			WithHint("stop or remove another workspace, ask for less, or raise the namespace's ResourceQuota")
	case says(err, "failed quota"):
		return fault.New(fault.SandboxUnavailable, "the cluster's quota demands limits: %w", err).
			WithHint("set limits.cpus and limits.memory in config.toml")
	}
	return err
}

// RetryExec repeats something that runs a process in a Pod, and is safe to repeat, when
// the way there fails. That leads through the API server, the kubelet and the
// container runtime, and each words a broken stream differently.
func RetryExec(ctx context.Context, do func() error) error {
	const tries = 4
	tried := 0
	return retry(ctx, func(err error) time.Duration {
		tried++
		_, ran := errors.AsType[*ExitError](err)
		code := statusCode(err)
		if tried == tries || ran || code/100 == 4 && code != http.StatusTooManyRequests {
			return 0
		}
		return time.Hour
	}, do)
}
