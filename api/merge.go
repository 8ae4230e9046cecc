package api

import "github.com/berth/berth/fault"

// MergeRequest asks for all of a workspace's work to be merged.
type MergeRequest struct {
	// Into is a local branch; by default each repository's Target.
	Into string `json:"into,omitempty"`
	// Squash adds the work to the target as one commit.
	Squash bool `json:"squash,omitempty"`
	// Message is for the commits that the merge has to make.
	Message string `json:"message,omitempty"`
	// NoValidate skips the contract's validation.
	NoValidate bool `json:"no_validate,omitempty"`
	// NoVerify skips git's hooks.
	NoVerify bool `json:"no_verify,omitempty"`
	// AllowMarkers merges work that adds lines which look like conflict markers.
	AllowMarkers bool `json:"allow_markers,omitempty"`
	// DryRun reports what would land. It validates nothing and changes nothing.
	DryRun bool `json:"dry_run,omitempty"`
}

// Merge reports what a merge did or, after a dry run, would do.
type Merge struct {
	Name string `json:"name"`
	// Already is true when every target had the work before.
	Already bool `json:"already,omitempty"`
	DryRun  bool `json:"dry_run,omitempty"`
	// Validation is passed or not_run. Remembered is true when the result had
	// passed before, under the same contract.
	Validation Validation  `json:"validation"`
	Remembered bool        `json:"remembered,omitempty"`
	Repos      []RepoMerge `json:"repos"`
	// Autoruns are among the files that the merge added or changed.
	Autoruns []Autorun `json:"autoruns,omitempty"`
}

// RepoMerge is one repository's part of a merge.
type RepoMerge struct {
	ID   string `json:"id"`
	Into string `json:"into"`
	// Head is the workspace's commit that was merged.
	Head string `json:"head"`
	// Before and After are the target's commits. They are equal when it had the
	// work already.
	Before string `json:"before"`
	After  string `json:"after"`
	// Message is that of the merge commit or the squash, if there is one.
	Message string `json:"message,omitempty"`
	// Commits are those that land, oldest first, or that a squash stands for.
	Commits []MergedCommit `json:"commits,omitempty"`
}

// MergedCommit is a commit that a merge brings to the target.
type MergedCommit struct {
	ID      string `json:"id"`
	Author  string `json:"author"`
	Subject string `json:"subject"`
	// Inherited is true for a commit that the workspace started with, which its
	// diff does not show.
	Inherited bool `json:"inherited,omitempty"`
	// Submodule is the path of the one that has the commit, from the workspace's root.
	Submodule string `json:"submodule,omitempty"`
}

// MergeQueueRequest asks for several workspaces to be merged, in order.
type MergeQueueRequest struct {
	// Dir is in the repository that the names belong to.
	Dir string `json:"dir"`
	// Names are those of workspaces, or their ids.
	Names []string `json:"names"`
	MergeRequest
}

// MergeQueue reports on each workspace, in the order of the request.
type MergeQueue struct {
	Results []MergeResult `json:"results"`
	// Validations counts the trees that were validated.
	Validations int `json:"validations"`
}

// MergeResult is one workspace's outcome in a queue. It has either Merge or Error.
type MergeResult struct {
	Name string `json:"name"`
	// Merged is true when the target has the work, and so never after a dry run.
	Merged bool         `json:"merged"`
	Merge  *Merge       `json:"merge,omitempty"`
	Error  *fault.Error `json:"error"`
}

// UnmergeRequest asks for a workspace's last merge to be taken back.
type UnmergeRequest struct {
	// NoValidate skips the validation of a tree that the target never held,
	// because the workspace landed together with others.
	NoValidate bool `json:"no_validate,omitempty"`
}

// Unmerge reports what was taken back.
type Unmerge struct {
	Name string `json:"name"`
	// Already is true when the merge had been taken back before.
	Already bool          `json:"already,omitempty"`
	Repos   []RepoUnmerge `json:"repos"`
}

// RepoUnmerge is a branch that went back from one commit to another.
type RepoUnmerge struct {
	ID     string `json:"id"`
	Branch string `json:"branch"`
	From   string `json:"from"`
	To     string `json:"to"`
}
