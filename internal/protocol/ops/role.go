// Package access says who may use a server: its tokens, their roles and
// tenants, and the repositories that the operator has registered.
package access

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

// Identity is who made a request.
type Identity struct {
	// Name is the token's; it is unique in the tenant.
	Name   string `json:"name"`
	Tenant string `json:"tenant"`
	Role   Role   `json:"role"`
}
