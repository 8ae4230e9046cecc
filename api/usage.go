package api

// DiskUsage says where berth's disk space has gone. Sizes are of the blocks in use.
// A file with several links counts once; a copy-on-write clone counts in full.
type DiskUsage struct {
	Bytes int64 `json:"bytes"`
	// Parts has one of each kind, in the order of their constants.
	Parts []DiskPart `json:"parts"`
	// Uncounted names the workspaces whose files are on an engine's own volumes.
	Uncounted []string `json:"uncounted,omitempty"`
}

// DiskKind is a use of the disk.
type DiskKind string

// The uses of the disk.
const (
	DiskTrees       DiskKind = "trees"       // the files and git directories of workspaces
	DiskSpares      DiskKind = "spares"      // trees that wait for a new workspace
	DiskCheckpoints DiskKind = "checkpoints" // saved files and git objects
	DiskCaches      DiskKind = "caches"      // the set-up cache, and each sandbox's home and temporary files
	DiskTrash       DiskKind = "trash"       // what removed workspaces had that checkpoints skip
	DiskOther       DiskKind = "other"       // the database, logs and the like
)

// DiskPart is the space that one use takes.
type DiskPart struct {
	Kind  DiskKind `json:"kind"`
	Bytes int64    `json:"bytes"`
	// Frees tells a person how to get it back.
	Frees string `json:"frees"`
	// Workspaces are those that have a share of their own, largest first.
	Workspaces []DiskShare `json:"workspaces"`
}

// DiskShare is one workspace's share of a part.
type DiskShare struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	// Repo is the id of its first repository.
	Repo    string `json:"repo,omitempty"`
	Removed bool   `json:"removed,omitempty"`
	Bytes   int64  `json:"bytes"`
}
