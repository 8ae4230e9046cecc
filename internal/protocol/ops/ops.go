// Package ops is the table of the HTTP API's operations, and the way to call one.
// The server's routes, its OpenAPI description and the client all come from
// table.go. To add an operation, give it a row there, a handler in httpapi's
// routes.go and a method in the client; the compiler checks that their types agree.
package ops

import (
	"slices"
	"strings"

	"github.com/berth/berth/internal/protocol/httpwire"
)

// Op is a row of the table.
type Op struct {
	// ID names it in the OpenAPI description, logs and metrics, and never changes.
	ID     string
	Method string
	// Path is below [httpwire.Prefix]. After its scope, a {name} stands for the
	// request's field of that JSON name. The other fields travel in the query for
	// GET, DELETE and an [Upload], else in the JSON body.
	Path string
	// Role is the weakest that may call it.
	Role Role
	// Changes is false when a call that is cut short can have had no effect.
	Changes bool
	Summary string
}

// The kinds of operation, each with the types of its request and its result.
// Every kind also passes progress on to the caller.
type (
	// Unary has one result.
	Unary[In, Out any] Op
	// Download streams bytes before its result.
	Download[In, Out any] Op
	// Upload has content for its body.
	Upload[In, Out any] Op
	// Stream yields a sequence.
	Stream[In, Item any] Op
	// Socket runs over a WebSocket; its method is GET.
	Socket[In, Out any] Op
)

// Scope is the parameter with which a path starts, which names what the
// operation acts on.
type Scope string

// The scopes.
const (
	OnRuntime   Scope = ""
	OnWorkspace Scope = "workspace"
	OnSession   Scope = "session"
)

// Shorthand for the table.
const (
	workspace = "/workspaces/{workspace}"
	session   = "/sessions/{session}"

	reads, changes = false, true
)

type none = httpwire.None

// Scope says what the operation acts on.
func (op Op) Scope() Scope {
	switch {
	case strings.HasPrefix(op.Path, workspace):
		return OnWorkspace
	case strings.HasPrefix(op.Path, session):
		return OnSession
	}
	return OnRuntime
}

// Role is how much a caller may do. Each includes the ones before it.
type Role string

// The roles.
const (
	Reader   Role = "reader"   // looks, and changes nothing
	Agent    Role = "agent"    // makes workspaces and works inside them
	Operator Role = "operator" // also approves, trusts, merges, pushes and removes
	Admin    Role = "admin"    // also manages the tokens, repositories and quotas of every tenant
)

// Roles lists them from weakest to strongest.
func Roles() []Role { return []Role{Reader, Agent, Operator, Admin} }

// Covers reports whether r may do what least may. An unknown role may not.
func (r Role) Covers(least Role) bool {
	needed := slices.Index(Roles(), least)
	return needed >= 0 && slices.Index(Roles(), r) >= needed
}
