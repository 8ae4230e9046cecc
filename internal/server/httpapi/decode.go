package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
)

const (
	maxBody = 16 << 20
	// bodyWait is how long a client may take to send a request that is not a
	// stream.
	bodyWait = time.Minute
)

func (op *operation) hasBody() bool {
	return op.kind != bytesIn && op.Method != http.MethodGet && op.Method != http.MethodDelete
}

// decode fills in a request. For a socket, that is when it is accepted.
func (x *exchange) decode(ctx context.Context, in any) error {
	params, err := url.ParseQuery(x.request.URL.RawQuery)
	if err != nil {
		return fault.New(fault.Invalid, "the query cannot be read: %w", err)
	}
	for _, name := range httpwire.PathParams(x.op.Path) {
		params.Set(name, x.request.PathValue(name))
	}
	params.Del(string(x.op.Scope()))
	if x.op.Scope() == ops.OnWorkspace {
		params.Del(httpwire.InParam)
	}
	if last := x.request.Header.Get("Last-Event-ID"); last != "" && x.op.resume != "" {
		params.Set(x.op.resume, last)
	}
	var body []byte
	switch {
	case x.op.kind == bothWays:
		body, err = x.answer.accept(ctx, x.request)
	case x.op.hasBody():
		body, err = x.readBody()
		x.body = body
	}
	if err == nil && len(body) > 0 {
		err = decodeJSON(body, in)
	}
	if err != nil {
		return err
	}
	return httpwire.DecodeParams(params, in)
}

func (x *exchange) readBody() ([]byte, error) {
	tooLarge := fault.New(fault.Limit, "the request is larger than %s; nothing was done", humanize.IBytes(maxBody)).
		WithHint("send large content as a file upload")
	if x.request.ContentLength > maxBody {
		return nil, tooLarge
	}
	control := http.NewResponseController(x.answer.w)
	_ = control.SetReadDeadline(time.Now().Add(bodyWait)) // a connection without deadlines just has none
	body, err := io.ReadAll(http.MaxBytesReader(x.answer.w, x.request.Body, maxBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	} else if err != nil {
		return nil, fault.New(fault.Invalid, "the request did not arrive whole; nothing was done: %w", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return body, nil
}

// decodeJSON refuses unknown fields, so that an option which this server does
// not have is never silently dropped.
func decodeJSON(body []byte, in any) error {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\uFEFF"))))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(in)
	if err == nil && decoder.More() {
		err = errors.New("there is more after the first value")
	}
	if err != nil {
		return fault.New(fault.Invalid, "the request cannot be read: %w", err).WithHint("%s describes it", documentPath)
	}
	return nil
}
