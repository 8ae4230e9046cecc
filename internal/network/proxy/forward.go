package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/fullduplex"
	"github.com/berth/berth/internal/network/secret"
)

// forwarder serves the clients of one listener. It keeps its connections to servers
// for their later requests.
type forwarder struct {
	*Proxy
	secrets Secrets
	dial    func(context.Context, target) (net.Conn, error)
	// requests is a semaphore. With HTTP/2, the bound on connections is none on requests.
	requests chan struct{}

	mu         sync.Mutex
	transports map[way]*http.Transport
}

// way is how a request is sent on.
type way struct {
	// via is the upstream proxy, if that is given the request itself.
	via string
	// http2 is offered only if the client speaks it, so a server sees what it would have.
	http2 bool
}

func (p *Proxy) newForwarder(secrets Secrets, dial func(context.Context, target) (net.Conn, error)) *forwarder {
	return &forwarder{
		Proxy: p, secrets: secrets, dial: dial, requests: make(chan struct{}, maxConnections),
		transports: map[way]*http.Transport{},
	}
}

func (f *forwarder) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, transport := range f.transports {
		transport.CloseIdleConnections()
	}
}

func (f *forwarder) transport(via *url.URL, http2 bool) *http.Transport {
	key := way{http2: http2}
	if via != nil {
		key = way{via: via.String()}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if known := f.transports[key]; known != nil {
		return known
	}
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: f.opts.Roots()}, TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2: key.http2, DisableCompression: true, ExpectContinueTimeout: time.Second,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxHeader,
		// Without pings, a connection that died while the machine slept would take every request with it.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 20 * time.Second},
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			t, _ := parseTarget(address) // it is a target's own text
			conn, err := f.dial(ctx, t)
			if err != nil {
				return nil, err
			}
			return readAhead{conn, bufio.NewReaderSize(conn, batchSize)}, nil
		},
	}
	if via != nil {
		transport.Proxy, transport.DialContext = http.ProxyURL(via), (&net.Dialer{Timeout: connectTimeout}).DialContext
	}
	f.transports[key] = transport
	return transport
}

// forward sends a request on with the secrets in it, and its response back without them.
// It follows no redirect: the client does, with the placeholder.
func (f *forwarder) forward(w http.ResponseWriter, r *http.Request, t target) {
	select {
	case f.requests <- struct{}{}:
		defer func() { <-f.requests }()
	case <-r.Context().Done():
		return
	}
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host, r.URL.User = "https", t.String(), nil
	var via *url.URL
	var err error
	if r.TLS == nil {
		r.URL.Scheme = "http"
		via, err = f.opts.Upstream().route(t, true)
	}
	if err == nil && via != nil {
		r.Header.Del("Max-Forwards") // at 0, the upstream proxy would echo its own password
		_, err = f.judge(r.Context(), t, via)
	}
	if err != nil {
		fail(w, statusOf(err), err.Error())
		return
	}
	// Only a WebSocket's messages can be masked.
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		r.Header.Del("Upgrade")
	}
	x, err := f.secrets.Vault.Apply(secret.Destination{Host: t.name(), Port: t.port, Encrypted: r.TLS != nil}, r)
	if fault.Is(err, fault.Denied) {
		err = f.refuse(&Blocked{Target: t.String(), Reason: fault.From(err).Message})
	}
	if err != nil {
		fail(w, statusOf(err), err.Error())
		return
	}
	if via != nil && via.User != nil {
		x.Mask.Add(basicCredentials(via.User))
	}
	f.relay(w, r, t, via, x)
}

func (f *forwarder) relay(w http.ResponseWriter, r *http.Request, t target, via *url.URL, x secret.Exchange) {
	// The record says what may have been sent: all but a request that never got a connection.
	ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
		f.opts.Record(Event{Target: t.String()})
		for _, name := range x.Used {
			f.opts.Record(Event{Target: t.String(), Secret: name})
		}
	}})
	accepted := r.Header.Get("Accept-Encoding")
	reverse := httputil.ReverseProxy{
		Transport: f.transport(via, r.ProtoMajor == 2), FlushInterval: -1, ErrorLog: quiet, BufferPool: buffers{},
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.RawQuery = r.URL.RawQuery // it would be tidied otherwise
			p.Out.Close = false
			if !x.Mask.Empty() {
				askReadable(p.Out.Header)
			}
		},
		ModifyResponse: func(response *http.Response) error { return maskResponse(response, x.Mask, accepted) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			fail(w, statusOf(err), x.Mask.Text(explain(t, err)))
		},
	}
	fullduplex.Serve(&reverse, maskedHeaders{w, x.Mask}, r.WithContext(ctx))
	x.Mask.Header(w.Header()) // by now, the trailers
}

func explain(t target, err error) string {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Sprintf("%s was sent nothing: %v; if your company signs its certificate, "+
			"add that root to ca_files under [network] in config.toml, and stop the workspace", t, err)
	}
	return err.Error()
}

// maskedHeaders masks the header of each response, informational ones included.
type maskedHeaders struct {
	http.ResponseWriter
	mask *secret.Mask
}

func (w maskedHeaders) WriteHeader(status int) {
	w.mask.Header(w.Header())
	if _, typed := w.Header()["Content-Type"]; !typed {
		w.Header()["Content-Type"] = nil // or the server would guess one
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w maskedHeaders) Unwrap() http.ResponseWriter { return w.ResponseWriter }

var bufferPool = sync.Pool{New: func() any { return new([batchSize]byte) }}

type buffers struct{}

func (buffers) Get() []byte { return bufferPool.Get().(*[batchSize]byte)[:] }

func (buffers) Put(b []byte) { bufferPool.Put((*[batchSize]byte)(b)) }
