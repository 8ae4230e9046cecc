package git

import (
	"errors"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
)

// remoteFailure tells why git could not use a remote, from the words of git, curl and
// ssh in the C locale. It is internal if they do not say.
func remoteFailure(failed *Error) fault.Code {
	text := strings.ToLower(failed.Stderr)
	says := func(signs ...string) bool {
		return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(text, sign) })
	}
	switch {
	case says("authentication failed", "could not read username", "could not read password", "(publickey",
		"permission denied, please", "host key verification failed", "returned error: 401", "returned error: 403"):
		return fault.Denied
	case says("repository not found", "' not found", "returned error: 404", "does not appear to be a git repository"):
		return fault.NotFound
	case says("unable to access", "could not resolve", "connection refused", "connection reset", "connection closed",
		"timed out", "unreachable", "no route to host", "rpc failed", "early eof", "hung up unexpectedly",
		"unexpected disconnect", "could not read from remote repository"):
		return fault.Unavailable
	}
	return fault.Internal
}

// explainFetch is for a clone or a fetch that a new workspace needs.
func explainFetch(err error, url string) error {
	failed, fromGit := errors.AsType[*Error](err)
	if !fromGit || !fault.Is(err, fault.Internal) {
		return err
	}
	code, url := remoteFailure(failed), WithoutCredentials(url)
	hint := "check that berth's account can run git ls-remote " + shellword.Quote(url)
	if code == fault.Unavailable {
		hint = "repeat the request when its server is back, or " + hint
	}
	return fault.New(code, "berth cannot fetch %s, so no workspace was made: %w", url, err).WithHint("%s", hint)
}
