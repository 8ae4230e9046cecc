package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"strings"

	"github.com/coder/websocket"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// none is the request or result of an operation that has none.
type none = httpwire.None

// The functions here make one request each. Their pattern is the route's, such
// as "POST /processes/{handle}/kill", relative to the target: a *Client or a
// *Workspace. A {name} in it is filled from the request's field of that name.

// call is for an operation with one result.
func call[Out any](ctx context.Context, to target, pattern string, in any) (Out, error) {
	return download[Out](ctx, to, pattern, in, io.Discard)
}

// do is for an operation with no result.
func do(ctx context.Context, to target, pattern string, in any) error {
	_, err := call[none](ctx, to, pattern, in)
	return err
}

// download is for an operation that streams bytes before its result.
func download[Out any](ctx context.Context, to target, pattern string, in any, data io.Writer) (out Out, err error) {
	req, err := newRequest(ctx, to, pattern, in, nil)
	if err != nil {
		return out, err
	}
	err = to.client().exchange(req, &out, data, nil)
	return out, err
}

// upload is for an operation whose body is content.
func upload[Out any](ctx context.Context, to target, pattern string, in any, content io.Reader) (out Out, err error) {
	req, err := newRequest(ctx, to, pattern, in, io.NopCloser(content))
	if err != nil {
		return out, err
	}
	err = to.client().exchange(req, &out, io.Discard, nil)
	return out, err
}

// watch is for an operation that yields a sequence.
func watch[Item any](ctx context.Context, to target, pattern string, in any) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		var zero Item
		req, err := newRequest(ctx, to, pattern, in, nil)
		if err != nil {
			yield(zero, err)
			return
		}
		enough := errors.New("the caller stopped reading")
		err = to.client().exchange(req, &none{}, io.Discard, func(raw json.RawMessage) error {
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
			yield(zero, err)
		}
	}
}

// dial is for an operation over a WebSocket. The caller closes the socket.
func dial(ctx context.Context, to target, pattern string, in any) (*httpwire.Socket, error) {
	_, path, _ := strings.Cut(pattern, " ")
	at, _, err := locate(ctx, to, path, in)
	if err != nil {
		return nil, err
	}
	c := to.client()
	conn, resp, err := websocket.Dial(ctx, at.url(c), &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: at.header}) //nolint:bodyclose // Dial closes it
	switch {
	case err != nil && resp != nil:
		return nil, failure(resp)
	case err != nil:
		return nil, c.unanswered(ctx, err)
	}
	socket := httpwire.NewSocket(ctx, conn)
	if err := socket.Send(in); err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

// newRequest puts the request in the body, or in the query when the method has
// no body or content takes its place.
func newRequest(ctx context.Context, to target, pattern string, in any, content io.Reader) (*http.Request, error) {
	method, path, _ := strings.Cut(pattern, " ")
	at, params, err := locate(ctx, to, path, in)
	if err != nil {
		return nil, err
	}
	if content != nil || method == http.MethodGet || method == http.MethodDelete {
		for name, values := range params {
			at.query[name] = values
		}
	} else {
		body, err := json.Marshal(in)
		if err != nil {
			return nil, fault.New(fault.Invalid, "the request cannot be sent: %w", err)
		}
		content = bytes.NewReader(body)
		at.header.Set("Content-Type", httpwire.JSON)
	}
	req, err := http.NewRequestWithContext(ctx, method, at.url(to.client()), content)
	if err != nil {
		return nil, err
	}
	req.Header = at.header
	req.Header.Set("Accept", httpwire.Frames+", "+httpwire.JSON)
	if key, ok := ctx.Value(idempotencyKey{}).(string); ok && method != http.MethodGet {
		req.Header.Set(httpwire.IdempotencyHeader, key)
	}
	return req, nil
}

func (c *Client) exchange(req *http.Request, out any, data io.Writer, item func(json.RawMessage) error) error {
	ctx := req.Context()
	resp, err := c.http.Do(req)
	if err != nil {
		return c.unanswered(ctx, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return failure(resp)
	}
	body := bufio.NewReader(unbroken{ctx, resp.Body})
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
			if _, err = io.CopyN(data, body, frame.Data); errors.Is(err, io.EOF) {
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
		return fault.New(fault.Internal, "the server's answer is not berth's: %w", err).WithHint("check the server's URL")
	}
	return nil
}

// unbroken tells a broken connection from a failure of the caller's writer.
type unbroken struct {
	ctx  context.Context
	body io.Reader
}

func (u unbroken) Read(p []byte) (int, error) {
	n, err := u.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = httpwire.Lost(u.ctx, err)
	}
	return n, err
}
