package process

import (
	"bytes"
	"slices"
	"strings"
)

const (
	redacted = "[redacted]"
	// A shorter value would blot out ordinary text, and hides nothing.
	shortestSecret = 4
)

// Redact replaces secret values in a text, as is done for a process's output.
func Redact(text string, secrets []string) string {
	r := newRedactor(secrets)
	return string(r.next([]byte(text))) + string(r.flush())
}

// SecretValues returns the values of NAME=value entries that may be secrets. That
// is all but the words of common switches, such as CI=true: redacting those would
// garble the code that a model reads.
func SecretValues(env []string) (values []string) {
	plain := []string{"true", "false", "none", "test", "debug", "info", "development", "production"}
	for _, entry := range env {
		if _, value, _ := strings.Cut(entry, "="); !slices.Contains(plain, strings.ToLower(value)) {
			values = append(values, value)
		}
	}
	return values
}

// A redactor replaces secret values in a stream, wherever its writes are split.
// It holds back only what could be the start of one.
type redactor struct {
	secrets [][]byte
	held    []byte
	// covered counts the leading bytes of held that a marker already stands for.
	covered int
	// inside says that the last byte let go was part of a secret.
	inside bool
}

func newRedactor(secrets []string) *redactor {
	r := &redactor{}
	for _, secret := range secrets {
		// A value read from a file ends in a newline that a shell drops.
		secret = strings.TrimSpace(secret)
		if len(secret) < shortestSecret {
			continue
		}
		r.secrets = append(r.secrets, []byte(secret))
		if strings.Contains(secret, "\n") {
			r.secrets = append(r.secrets, []byte(strings.ReplaceAll(secret, "\n", "\r\n"))) // as a terminal prints it
		}
	}
	return r
}

func (r *redactor) next(data []byte) []byte {
	if len(r.secrets) == 0 {
		return data
	}
	r.held = append(r.held, data...)
	safe := len(r.held)
	for _, secret := range r.secrets {
		for i := max(0, len(r.held)-len(secret)+1); i < safe; i++ {
			if bytes.HasPrefix(secret, r.held[i:]) {
				safe = i
			}
		}
	}
	return r.release(safe)
}

func (r *redactor) flush() []byte { return r.release(len(r.held)) }

// release lets the first n held bytes go, with one marker for each run of
// secrets that touch or overlap.
func (r *redactor) release(n int) []byte {
	hidden := make([]bool, len(r.held))
	hide := func(from, to int) {
		for i := from; i < to; i++ {
			hidden[i] = true
		}
	}
	hide(0, r.covered)
	r.covered = max(0, r.covered-n)
	for _, secret := range r.secrets {
		for at, end := 0, 0; ; at++ {
			found := bytes.Index(r.held[at:], secret)
			at += found
			if found < 0 || at >= n {
				break
			}
			hide(max(at, end), at+len(secret))
			end = at + len(secret)
			r.covered = max(r.covered, end-n)
		}
	}
	out := make([]byte, 0, n)
	for i, b := range r.held[:n] {
		if !hidden[i] {
			out = append(out, b)
		} else if !r.inside {
			out = append(out, redacted...)
		}
		r.inside = hidden[i]
	}
	r.held = append(r.held[:0], r.held[n:]...)
	return out
}
