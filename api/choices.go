package api

// EmptyHome is where commands find the files of a workspace that has no
// repository, in a sandbox that has mounts of its own.
const EmptyHome = "/home/user"

// Limits bound a workspace's processes together. What is zero is left to the operator.
type Limits struct {
	CPUs        float64 `json:"cpus,omitempty"`
	MemoryBytes int64   `json:"memory_bytes,omitempty"`
	Processes   int64   `json:"processes,omitempty"`
}

// Expiry is what becomes of a workspace when its time to live is over. Its work is
// saved first, and it is kept as it is if that fails.
type Expiry string

// The ways to expire.
const (
	ExpireRemove Expiry = "remove" // the default; it can be revived
	ExpireStop   Expiry = "stop"   // its next use resumes it, and starts its time again
)

// TTLRequest sets a workspace's time to live again.
type TTLRequest struct {
	// TTLMS counts from now. Zero is for ever, or as long as the operator allows.
	TTLMS int64 `json:"ttl_ms,omitempty"`
	// OnExpiry stays as it is when empty.
	OnExpiry Expiry `json:"on_expiry,omitempty"`
}

// HostsRequest replaces the hosts that are open to one workspace.
type HostsRequest struct {
	// Hosts and OnlyHosts are as in a [CreateRequest].
	Hosts     []string `json:"hosts,omitempty"`
	OnlyHosts bool     `json:"only_hosts,omitempty"`
}
