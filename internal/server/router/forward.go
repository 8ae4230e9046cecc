package router

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/fullduplex"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/store"
)

// forwardedHeader marks a request that has made its one hop.
const forwardedHeader = "Berth-Forwarded"

// Fleet sends requests on to the replica that owns their workspace.
type Fleet struct {
	Store store.Store
	// Address is this replica's URL, as its leases record it.
	Address   string
	Transport http.RoundTripper
}

// Forward answers r from the replica that holds a workspace's lease, and
// reports whether it did. It does not when that is this replica or none, or one
// that cannot be reached: the request is then untouched, and the lease decides
// whether it may be served here.
func (f Fleet) Forward(w http.ResponseWriter, r *http.Request, workspace store.Key) bool {
	answered, err := f.relay(w, r, workspace, func(out *http.Request) { out.Header.Del("Origin") })
	if err != nil {
		httpwire.Fail(w, err)
	}
	return answered
}

// Pass is [Fleet.Forward] for a visitor's request to a server in the workspace. The owner
// gets it as it came. If it is to be served here, it loses the mark of its hop.
func (f Fleet) Pass(w http.ResponseWriter, r *http.Request, workspace store.Key) bool {
	if f.Address == "" {
		return false
	}
	answered, err := f.relay(w, r, workspace, func(out *http.Request) {
		out.Host, out.URL.RawQuery = r.Host, r.URL.RawQuery
	})
	if err != nil { // its words name the other replica
		http.Error(w, "berth: This workspace cannot be reached just now.", http.StatusBadGateway)
	}
	r.Header.Del(forwardedHeader)
	return answered
}

func (f Fleet) relay(
	w http.ResponseWriter, r *http.Request, workspace store.Key, adjust func(out *http.Request),
) (answered bool, err error) {
	return f.atOwner(r.Context(), r, workspace, func(ctx context.Context, peer *url.URL) (err error) {
		proxy := httputil.ReverseProxy{
			Transport: f.Transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
			Rewrite: func(p *httputil.ProxyRequest) {
				p.SetURL(peer)
				p.Out.Header.Set(forwardedHeader, "1")
				adjust(p.Out)
			},
			ModifyResponse: func(resp *http.Response) error {
				if w.Header().Get(httpwire.RequestIDHeader) != "" { // or it would be there twice
					resp.Header.Del(httpwire.RequestIDHeader)
				}
				return nil
			},
			ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, failure error) { err = failure },
		}
		fullduplex.Serve(&proxy, w, r.WithContext(ctx)) // if the dial fails, the body is still to be read here
		return err
	})
}

// Call is [Fleet.Forward] for an operation that is only a part of r. It is made
// with r's token, secrets, id and trace.
func (f Fleet) Call(
	ctx context.Context, r *http.Request, workspace store.Key, call func(context.Context, ops.Locator) error,
) (answered bool, err error) {
	return f.atOwner(ctx, r, workspace, func(ctx context.Context, peer *url.URL) error {
		return call(ctx, func(context.Context) (ops.Target, error) {
			return ops.Target{
				Transport: f.Transport, Base: peer.JoinPath(httpwire.Prefix).String(), Subject: workspace.ID,
				Header: http.Header{
					forwardedHeader:    {"1"},
					"Authorization":    r.Header["Authorization"],
					httpwire.EnvHeader: r.Header[httpwire.EnvHeader],

					httpwire.RequestIDHeader: r.Header[httpwire.RequestIDHeader],
					"Traceparent":            r.Header["Traceparent"],
					"Tracestate":             r.Header["Tracestate"],
				},
			}, nil
		})
	})
}

// Elsewhere reports whether another replica holds a workspace's lease.
func (f Fleet) Elsewhere(ctx context.Context, workspace store.Key) bool {
	_, elsewhere := f.holder(ctx, workspace)
	return elsewhere
}

func (f Fleet) holder(ctx context.Context, workspace store.Key) (holder store.Holder, elsewhere bool) {
	record, err := f.Store.Get(ctx, workspace)
	holder = record.Lease.Holder
	held := err == nil && holder.Address != "" && !time.Now().After(record.Lease.Expires)
	return holder, held && holder.Address != f.Address
}

func (f Fleet) atOwner(
	ctx context.Context, r *http.Request, workspace store.Key, ask func(context.Context, *url.URL) error,
) (answered bool, err error) {
	if workspace.ID == "" || r.Header.Get(forwardedHeader) != "" {
		return false, nil
	}
	holder, elsewhere := f.holder(ctx, workspace)
	if !elsewhere {
		return false, nil
	}
	peer, err := url.Parse(holder.Address)
	if err != nil || peer.Scheme != "https" && !httpwire.Loopback(peer.Host) {
		return false, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(holder.TTL/3, func() { f.watch(ctx, peer, holder.TTL); cancel() }).Stop()

	err = ask(ctx, peer)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return false, nil
	}
	if _, classified := errors.AsType[*fault.Error](err); err == nil || classified && ctx.Err() == nil {
		return true, err
	}
	return true, fault.New(fault.OutcomeUnknown, "the replica that owns the workspace did not answer: %w", err).
		WithHint("another takes over within %s; an idempotency key makes repeating the request safe", holder.TTL)
}

// watch returns when a replica has been silent for as long as its lease lasts.
// One that is paused accepts connections, so nothing else would end the wait.
func (f Fleet) watch(ctx context.Context, peer *url.URL, ttl time.Duration) {
	for heard := time.Now(); time.Since(heard) < ttl; {
		if f.answers(ctx, peer, ttl/3) {
			heard = time.Now()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(ttl / 6):
		}
	}
}

func (f Fleet) answers(ctx context.Context, peer *url.URL, within time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, peer.JoinPath(httpwire.HealthPath).String(), nil)
	if err != nil {
		return false
	}
	resp, err := f.Transport.RoundTrip(req)
	if err == nil {
		resp.Body.Close()
	}
	return err == nil
}
