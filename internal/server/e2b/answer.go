package e2b

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strings"

	"github.com/berth/berth/fault"
)

// notRunning is the failure to find a sandbox, or to find it running. The SDKs know it by
// its status and by the words "was not found".
type notRunning struct {
	id     string
	paused bool
}

func (e notRunning) Error() string { return e.Unwrap().Error() }

func (e notRunning) Unwrap() error {
	if e.paused {
		return fault.New(fault.NotFound, "the sandbox %.80q was not found among those that run: it is paused", e.id).
			WithHint("connect to it first")
	}
	return fault.New(fault.NotFound, "the sandbox %.80q was not found", e.id)
}

// throttled is a refusal that a moment's wait will lift.
type throttled struct{ error }

func (e throttled) Unwrap() error { return e.error }

// errPaused is how the control API answers a second pause.
var errPaused = fault.New(fault.Exists, "the sandbox is paused already")

func unsupported(what, hint string) error {
	return fault.New(fault.Unsupported, "berth has no %s; nothing was done", what).WithHint("%s", hint)
}

// refusal is an error of both APIs' plain HTTP operations.
type refusal struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// message has the hint too, since the SDKs show nothing else.
func message(err error) string {
	f := fault.From(err)
	if f.Hint == "" {
		return f.Message
	}
	return f.Message + " (" + f.Hint + ")"
}

// status gives no failure a status that the SDKs take for an ordinary answer: to the
// control API's, 404 means "killed already" and 409 "paused already".
func (c *call) status(err error) int {
	code := fault.From(err).Code
	_, gone := errors.AsType[notRunning](err)
	_, slowed := errors.AsType[throttled](err)
	switch {
	case gone && c.route.inside:
		return http.StatusBadGateway
	case gone, code == fault.NotFound && c.box == nil, code == fault.NotFound && c.route.inside:
		return http.StatusNotFound
	case errors.Is(err, errPaused):
		return http.StatusConflict
	case slowed, code == fault.Limit && !c.route.inside:
		return http.StatusTooManyRequests
	case code == fault.Limit:
		return http.StatusInsufficientStorage
	case code == fault.Busy:
		return http.StatusServiceUnavailable
	}
	switch status := code.HTTPStatus(); status {
	case http.StatusNotFound, http.StatusConflict:
		return http.StatusUnprocessableEntity
	case http.StatusBadGateway:
		return http.StatusInternalServerError
	default:
		return status
	}
}

func (c *call) fail(err error) {
	if c.who.Name == "" && fault.Is(err, fault.Internal) { // the store's words are not for a stranger
		err = fault.New(fault.Busy, "the server cannot check tokens just now; nothing was done").
			WithHint("repeat the request")
	}
	status := c.status(err)
	_, slowed := errors.AsType[throttled](err)
	switch {
	case c.isRPC() && (c.answering || status != http.StatusBadGateway):
		c.failRPC(err)
		return
	case c.answering:
		panic(http.ErrAbortHandler) // so that a part is not taken for the whole
	case slowed || fault.Is(err, fault.Busy):
		c.w.Header().Set("Retry-After", "1")
	default:
		c.w.Header().Set("Should-Retry", "false")
	}
	_ = c.reply(status, refusal{Code: status, Message: message(err)})
}

// Refuse answers a request that the server has kept from the adapter.
func Refuse(w http.ResponseWriter, r *http.Request, err error) { (&call{w: w, r: r}).fail(err) }

func (c *call) reply(status int, answer any) error {
	data, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	c.answering = true
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_, _ = c.w.Write(data) // the work is done, whether or not the client hears of it
	return nil
}

func (c *call) replyEmpty(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// decode refuses a field that it does not know, unless that is null. A newer SDK's option
// may be one that the caller's safety rests on.
func decode[T any](data []byte) (request T, _ error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return request, nil
	}
	var fields map[string]json.RawMessage
	err := json.Unmarshal(data, &fields)
	if err == nil {
		maps.DeleteFunc(fields, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
		data, err = json.Marshal(fields)
	}
	if err == nil {
		strict := json.NewDecoder(bytes.NewReader(data))
		strict.DisallowUnknownFields()
		err = strict.Decode(&request)
	}
	if err == nil {
		return request, nil
	}
	if name, unknown := strings.CutPrefix(err.Error(), "json: unknown field "); unknown {
		return request, unsupported("option "+name[:min(len(name), 80)], "leave it out; docs/e2b.md lists the options")
	}
	return request, fault.New(fault.Invalid, "the request cannot be read: %w", err)
}
