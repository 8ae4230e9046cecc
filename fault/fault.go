// Package fault is berth's one error type: a stable code for programs, a
// message that says what happened and what is safe, and a hint that says what
// to do next.
package fault

import (
	"context"
	"errors"
	"fmt"
	"syscall"
)

// Error is what every berth operation fails with, in the library, over HTTP
// and in the CLI's JSON.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Hint is the next step. It may have several lines.
	Hint string `json:"hint"`
	// RequestID finds the request in the log of the server that failed it.
	RequestID string `json:"request_id,omitempty"`

	cause error
}

// New returns an error with a formatted message. A %w verb keeps the cause
// reachable for [errors.Is] and [errors.As].
func New(code Code, format string, args ...any) *Error {
	cause := fmt.Errorf(format, args...)
	return &Error{Code: code, Message: cause.Error(), cause: cause}
}

// WithHint returns a copy of e that carries the next step.
func (e *Error) WithHint(format string, args ...any) *Error {
	hinted := *e
	hinted.Hint = fmt.Sprintf(format, args...)
	return &hinted
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// From classifies any error. Context that was wrapped around an [Error] stays
// in the message. It returns nil for nil.
func From(err error) *Error {
	if err == nil {
		return nil
	}
	out := &Error{Code: Internal, Message: err.Error(), cause: err}
	var known *Error
	switch {
	case errors.As(err, &known):
		out.Code, out.Hint, out.RequestID = known.Code, known.Hint, known.RequestID
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		out.Code = Canceled
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		out.Code, out.Hint = Limit, "free some disk space (berth gc may help), then repeat the command"
	}
	return out
}

// Is reports whether err has the given code.
func Is(err error, code Code) bool {
	return err != nil && From(err).Code == code
}
