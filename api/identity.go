package api

// Identity is whom a server takes a caller for. The daemon's own user is an operator.
type Identity struct {
	// Name is the token's.
	Name   string `json:"name"`
	Tenant string `json:"tenant"`
	// Role is reader, agent or operator.
	Role string `json:"role"`
}
