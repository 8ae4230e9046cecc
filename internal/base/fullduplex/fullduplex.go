// Package fullduplex lets a proxy answer while the request's body is still on its way.
package fullduplex

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
)

// Serve has next answer r. An HTTP/1 response that begins before the body has been read is
// the last on its connection: after an unread body, net/http drops a full-duplex connection
// without having said so, and the client's next request would fail. The body stays open.
func Serve(next http.Handler, w http.ResponseWriter, r *http.Request) {
	b := &body{Reader: r.Body}
	out := *r
	out.Body = b
	if r.ProtoMajor == 1 && r.ContentLength != 0 {
		w = writer{w, b}
	}
	next.ServeHTTP(w, &out)
}

type body struct {
	io.Reader
	ended atomic.Bool
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		b.ended.Store(true)
	}
	return n, err
}

func (*body) Close() error { return nil }

type writer struct {
	http.ResponseWriter
	body *body
}

func (w writer) WriteHeader(status int) {
	if status >= http.StatusOK && !w.body.ended.Load() {
		_ = http.NewResponseController(w.ResponseWriter).EnableFullDuplex() // only a test's recorder lacks it
		w.Header().Set("Connection", "close")
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
