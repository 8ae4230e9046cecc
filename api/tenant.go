package api

import "time"

// TenantRequest names a tenant of a server. One exists as soon as something is made for it.
type TenantRequest struct {
	Tenant string `json:"tenant"`
}

// TenantItemRequest names a token or a repository of a tenant.
type TenantItemRequest struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
}

// TokenRequest asks for a new token.
type TokenRequest struct {
	// Tenant may be left out where the call's address names it.
	Tenant string `json:"tenant,omitempty"`
	// Name is unique in the tenant.
	Name string `json:"name"`
	// Role is reader, agent, operator or admin; agent by default.
	Role string `json:"role,omitempty"`
	// TTLMS ends it that many milliseconds from now; zero never does.
	TTLMS int64 `json:"ttl_ms,omitempty"`
}

// Token describes a bearer token.
type Token struct {
	Name    string    `json:"name"`
	Tenant  string    `json:"tenant"`
	Role    string    `json:"role"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
}

// IssuedToken is a token that has just been made.
type IssuedToken struct {
	Token
	// Secret is given only this once. The server keeps its hash.
	Secret string `json:"token"`
}

// TokenList is a tenant's tokens, by name. Those that have expired stay until they are revoked.
type TokenList struct {
	Tokens []Token `json:"tokens"`
}

// RegisterRequest offers a repository to a tenant.
type RegisterRequest struct {
	// Tenant may be left out where the call's address names it.
	Tenant string `json:"tenant,omitempty"`
	Name   string `json:"name"`
	// Location is a URL, or an absolute path on the server.
	Location string `json:"location"`
}

// Registration is a repository that a tenant may use. It has a Path or a URL.
type Registration struct {
	Name string `json:"name"`
	Path string `json:"path,omitempty"`
	URL  string `json:"url,omitempty"`
}

// RegistrationList is a tenant's repositories, by name.
type RegistrationList struct {
	Repositories []Registration `json:"repositories"`
}

// Resources are amounts for a whole tenant. In a quota, zero is no bound.
type Resources struct {
	// Workspaces counts those that have not been removed.
	Workspaces int `json:"workspaces"`
	// CPUs and MemoryBytes add up the limits of those that are not stopped either.
	CPUs        float64 `json:"cpus"`
	MemoryBytes int64   `json:"memory_bytes"`
	// DiskBytes is the space of their files and checkpoints, until they are forgotten.
	DiskBytes int64 `json:"disk_bytes"`
}

// QuotaRequest replaces all of a tenant's quota.
type QuotaRequest struct {
	// Tenant may be left out where the call's address names it.
	Tenant string    `json:"tenant,omitempty"`
	Quota  Resources `json:"quota"`
}

// Quota is what a tenant may have, and what it has.
type Quota struct {
	Tenant string    `json:"tenant"`
	Quota  Resources `json:"quota"`
	// Used is absent when the quota was read from the store, and not through a runtime.
	Used *Resources `json:"used,omitempty"`
}
