package ops

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/coder/websocket"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// Target is where a request goes, and what it carries besides its own fields.
type Target struct {
	Transport http.RoundTripper
	// Base is the server's URL with [httpwire.Prefix].
	Base string
	// Subject fills the path's [Scope].
	Subject string
	Query   url.Values
	Header  http.Header
}

// Locator returns a new target for each request.
type Locator func(context.Context) (Target, error)

func (to Target) client() *http.Client {
	// A redirect would carry secrets' values to another server.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: to.Transport, CheckRedirect: stay}
}

// Call makes the request.
func (op Unary[In, Out]) Call(ctx context.Context, to Locator, in In) (Out, error) {
	return Download[In, Out](op).Call(ctx, to, in, io.Discard)
}

// Call makes the request, and writes its bytes to data.
func (op Download[In, Out]) Call(ctx context.Context, to Locator, in In, data io.Writer) (out Out, err error) {
	err = roundTrip(ctx, Op(op), to, in, nil, &out, data, nil)
	return out, err
}

// Call makes the request. It does not close content.
func (op Upload[In, Out]) Call(ctx context.Context, to Locator, in In, content io.Reader) (out Out, err error) {
	err = roundTrip(ctx, Op(op), to, in, io.NopCloser(content), &out, io.Discard, nil)
	return out, err
}

// Call makes the request each time that the sequence is read.
func (op Stream[In, Item]) Call(ctx context.Context, to Locator, in In) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		enough := errors.New("the caller stopped reading")
		err := roundTrip(ctx, Op(op), to, in, nil, &none{}, io.Discard, func(raw json.RawMessage) error {
			var item Item
			if err := json.Unmarshal(raw, &item); err != nil {
				return err
			}
			if !yield(item, nil) {
				return enough
			}
			return nil
		})
		if err != nil && !errors.Is(err, enough) {
			var zero Item
			yield(zero, err)
		}
	}
}

// Dial opens the socket and sends the request. The caller closes the socket.
func (op Socket[In, Out]) Dial(ctx context.Context, locate Locator, in In) (*httpwire.Socket, error) {
	to, err := locate(ctx)
	if err != nil {
		return nil, err
	}
	address, err := urlOf(Op(op), to, in, false)
	if err != nil {
		return nil, err
	}
	options := &websocket.DialOptions{HTTPClient: to.client(), HTTPHeader: to.Header}
	conn, resp, err := websocket.Dial(ctx, address, options) //nolint:bodyclose // Dial closes it
	switch {
	case err != nil && resp != nil:
		return nil, failure(resp)
	case err != nil:
		return nil, unanswered(ctx, to, err)
	}
	socket := httpwire.NewSocket(ctx, conn)
	if err := socket.Send(in); err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

// urlOf fills in the path. With inQuery, the request's other fields follow it.
func urlOf[In any](op Op, to Target, in In, inQuery bool) (string, error) {
	params, err := httpwire.EncodeParams(in)
	if err != nil {
		return "", err
	}
	if scope := op.Scope(); scope != OnRuntime {
		params.Set(string(scope), to.Subject)
	}
	address := op.Path
	for _, name := range httpwire.PathParams(op.Path) {
		if params.Get(name) == "" {
			return "", fault.New(fault.Invalid, "the request has no %s", name)
		}
		address = strings.Replace(address, "{"+name+"}", httpwire.Segment(params.Get(name)), 1)
		params.Del(name)
	}
	if !inQuery {
		clear(params)
	}
	maps.Copy(params, to.Query)
	if len(params) > 0 {
		address += "?" + params.Encode()
	}
	return to.Base + address, nil
}

// newRequest puts the request in the body, or in the query when the method has
// no body or the body is content.
func newRequest[In any](ctx context.Context, op Op, to Target, in In, content io.Reader) (*http.Request, error) {
	inQuery := content != nil || op.Method == http.MethodGet || op.Method == http.MethodDelete
	address, err := urlOf(op, to, in, inQuery)
	if err != nil {
		return nil, err
	}
	if !inQuery {
		body, err := json.Marshal(in)
		if err != nil {
			return nil, fault.New(fault.Invalid, "the request cannot be sent: %w", err)
		}
		content = bytes.NewReader(body)
		to.Header.Set("Content-Type", httpwire.JSON)
	}
	req, err := http.NewRequestWithContext(ctx, op.Method, address, content)
	if err != nil {
		return nil, err
	}
	req.Header = to.Header
	req.Header.Set("Accept", httpwire.Frames+", "+httpwire.JSON)
	if op.Method == http.MethodGet {
		req.Header.Del(httpwire.IdempotencyHeader)
	}
	return req, nil
}

// roundTrip makes a request, and reads its answer into out, data and item.
func roundTrip[In any](
	ctx context.Context, op Op, locate Locator, in In, content io.Reader,
	out any, data io.Writer, item func(json.RawMessage) error,
) error {
	to, err := locate(ctx)
	if err != nil {
		return err
	}
	req, err := newRequest(ctx, op, to, in, content)
	if err != nil {
		return err
	}
	resp, err := to.client().Do(req)
	if err != nil {
		return unanswered(ctx, to, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return failure(resp)
	}
	body := bufio.NewReader(responseBody{ctx, resp.Body})
	if resp.Header.Get("Content-Type") != httpwire.Frames {
		return decodeLine(ctx, body, out)
	}
	for {
		var frame httpwire.Frame
		err := decodeLine(ctx, body, &frame)
		switch {
		case frame.Progress != nil:
			caller.Report(ctx, *frame.Progress)
		case frame.Data > 0:
			_, err = io.CopyN(data, body, frame.Data)
			if errors.Is(err, io.EOF) {
				err = httpwire.Lost(ctx, err)
			}
		case frame.Item != nil && item != nil:
			err = item(frame.Item)
		case frame.Error != nil:
			return frame.Error
		case frame.Result != nil:
			_, _ = body.Peek(1) // reaching the end lets the connection be used again
			return json.Unmarshal(frame.Result, out)
		}
		if err != nil {
			return err
		}
	}
}

func decodeLine(ctx context.Context, body *bufio.Reader, into any) error {
	line, err := body.ReadBytes('\n')
	if errors.Is(err, io.EOF) {
		return httpwire.Lost(ctx, err)
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal(line, into); err != nil {
		return fault.New(fault.Internal, "the server's answer is not berth's: %w", err).
			WithHint("check the server's URL")
	}
	return nil
}

// responseBody reports a broken connection as one, so that it cannot pass for a
// failure of the caller's writer.
type responseBody struct {
	ctx  context.Context
	body io.Reader
}

func (r responseBody) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = httpwire.Lost(r.ctx, err)
	}
	return n, err
}
