package ops

import "slices"

// Role is how much a caller may do. Each includes the ones before it.
type Role string

// The roles.
const (
	Reader   Role = "reader"   // looks, and changes nothing
	Agent    Role = "agent"    // makes workspaces and works inside them
	Operator Role = "operator" // also approves, trusts, merges, pushes and removes
)

// Roles lists them from weakest to strongest.
func Roles() []Role { return []Role{Reader, Agent, Operator} }

// Covers reports whether r may do what least may. An unknown role may not.
func (r Role) Covers(least Role) bool {
	needed := slices.Index(Roles(), least)
	return needed >= 0 && slices.Index(Roles(), r) >= needed
}
