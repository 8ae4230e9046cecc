package api

// WarmRequest asks for a repository's spares: trees that are prepared ahead of
// time, for new workspaces to claim.
type WarmRequest struct {
	// Dir is any directory in the repository. The spares follow its HEAD.
	Dir string `json:"dir"`
	// Count is how many there are to be at least; by default the operator's
	// number. Zero deletes them.
	Count *int `json:"count,omitempty"`
	// Sandbox demands a level for the set-up steps that have to run.
	Sandbox string `json:"sandbox,omitempty"`
}

// Spares lists the spares that a repository has.
type Spares struct {
	Spares []Spare `json:"spares"`
}

// Spare is a tree that is ready to be claimed.
type Spare struct {
	// Commit is empty on an unborn branch.
	Commit string `json:"commit"`
	// Bytes is the disk space that it takes, with shared blocks counted in full.
	Bytes int64 `json:"bytes"`
}
