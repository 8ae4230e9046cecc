package api

// Reservation is the part of the workspace that a process may change for as long
// as it lives. The sandbox holds it to that, or it does not start. The zero value
// reserves nothing: the process may change anything, and nobody waits for it.
type Reservation struct {
	// ReadOnly lets it change nothing. It waits for nobody, and nobody waits for it.
	ReadOnly bool `json:"read_only,omitempty"`
	// Write lists the only files and directories that it may change, and other
	// writers of them wait until it has ended. They are relative to the workspace,
	// or absolute inside it, and "." is all of it. Each must exist, unless it ends
	// in a slash: then it is made as a directory.
	Write []string `json:"write,omitempty"`
}

// IsZero reports whether nothing is reserved.
func (r Reservation) IsZero() bool { return !r.ReadOnly && len(r.Write) == 0 }
