package api

// DiffRequest asks how two points of a workspace differ.
type DiffRequest struct {
	// From is a checkpoint. By default it is the commit that the work starts
	// from: the base, or a later one after a merge or a rebase.
	From string `json:"from,omitempty"`
	// To is a checkpoint; by default the present.
	To string `json:"to,omitempty"`
	// With names another workspace of the repository, whose present work stands in for From.
	With string `json:"with,omitempty"`
	// Paths limits the diff to files and folders, given from the workspace's root.
	// They may hold the wildcards of a git pathspec, and :! before one excludes it.
	Paths []string `json:"paths,omitempty"`
	// Stat asks for the counts alone, with no patch.
	Stat bool `json:"stat,omitempty"`
	// Ignored takes in the files that git ignores.
	Ignored bool `json:"ignored,omitempty"`
}

// Diff counts what differs.
type Diff struct {
	Files []FileDiff `json:"files"`
	// Added and Deleted are the totals of lines.
	Added   int `json:"added"`
	Deleted int `json:"deleted"`
	// Autoruns are the changed files that deserve a look first. Without From they
	// take in ignored files that differ from the checkout's, which Files lacks.
	Autoruns []Autorun `json:"autoruns,omitempty"`
}

// Autorun is a file that one of the user's tools runs, or takes commands from,
// without being asked to: a hook, an .envrc, an editor's tasks, an agent's settings.
type Autorun struct {
	// Path is relative to the workspace.
	Path string `json:"path"`
	// Tool is for people to read, such as git, direnv or VS Code.
	Tool string `json:"tool"`
}

// FileDiff is one file of a diff.
type FileDiff struct {
	// Path is relative to the workspace.
	Path string `json:"path"`
	// Status is added, modified, deleted or renamed.
	Status string `json:"status"`
	// OldPath is where a renamed file was.
	OldPath string `json:"old_path,omitempty"`
	// Added and Deleted count lines; both are zero for a binary file.
	Added   int  `json:"added"`
	Deleted int  `json:"deleted"`
	Binary  bool `json:"binary,omitempty"`
	// Omitted says why its content was not compared: too_large, over_budget or
	// unreadable, as in [Skipped]. It then counts as binary, also in the patch.
	Omitted string `json:"omitted,omitempty"`
}

// ExportFormat is a way to carry work out of berth.
type ExportFormat string

// The formats of an export.
const (
	ExportPatch  ExportFormat = "patch"  // the work as git apply takes it, binary files included
	ExportBundle ExportFormat = "bundle" // the branch, with uncommitted work as one more commit
	ExportTar    ExportFormat = "tar"    // every file
)

// ExportRequest asks for a workspace's work as a stream.
type ExportRequest struct {
	// Format is patch by default.
	Format ExportFormat `json:"format,omitempty"`
	// Repo is the id of the one repository to export. A bundle of a workspace
	// with several needs it.
	Repo string `json:"repo,omitempty"`
	// Ignored takes in the files that git ignores.
	Ignored bool `json:"ignored,omitempty"`
}

// Export reports what was written.
type Export struct {
	Format ExportFormat `json:"format"`
	// Checkpoint is the one that the work was taken from.
	Checkpoint string `json:"checkpoint"`
}
