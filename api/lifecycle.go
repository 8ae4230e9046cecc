package api

import "time"

// CreateRequest asks for a workspace. Repeating it returns the same one.
type CreateRequest struct {
	Name string `json:"name"`
	// Dir is any directory in the repository that the name belongs to. Its
	// checkout gives the base commit, the contract and the files to carry.
	Dir string `json:"dir,omitempty"`
	// Empty asks for a workspace with no repository. Dir is then ignored, and the
	// name is unique among the tenant's empty workspaces.
	Empty bool `json:"empty,omitempty"`
	// URL is a git repository that berth fetches and uses in place of Dir's.
	URL string `json:"url,omitempty"`
	// Repos are further repositories to check out side by side with Dir's.
	Repos []string `json:"repos,omitempty"`
	// From is the commit to start from; by default each checkout's HEAD.
	From string `json:"from,omitempty"`
	// PR is a pull request, or merge request, of Dir's repository to start from.
	PR int `json:"pr,omitempty"`
	// Branch is berth/NAME by default.
	Branch string `json:"branch,omitempty"`
	// Starts give single repositories another From or Branch.
	Starts []RepoStart `json:"starts,omitempty"`
	// Dirty starts from the checkout's uncommitted work.
	Dirty bool `json:"dirty,omitempty"`
	// Provider is the operator's default when empty.
	Provider string `json:"provider,omitempty"`
	// Sandbox demands a level; by default it is the provider's strongest, or
	// else the fallback that the operator has accepted.
	Sandbox string `json:"sandbox,omitempty"`

	// A caller with a token chooses the rest within the operator's bounds. Forks and
	// revivals keep it.

	// Image replaces the contract's and the operator's, on a provider that runs images.
	Image string `json:"image,omitempty"`
	// Env holds NAME=value entries that every command gets. No answer has the values.
	Env Strings `json:"env,omitempty"`
	// Labels are the caller's own notes, which a list can select by.
	Labels map[string]string `json:"labels,omitempty"`
	Limits Limits            `json:"limits,omitzero"`
	// Hosts are opened to its commands, as by an [AllowRequest].
	Hosts []string `json:"hosts,omitempty"`
	// OnlyHosts closes all others, also those that every workspace has.
	OnlyHosts bool `json:"only_hosts,omitempty"`
	// TTLMS and OnExpiry are as in a [TTLRequest].
	TTLMS    int64  `json:"ttl_ms,omitempty"`
	OnExpiry Expiry `json:"on_expiry,omitempty"`
}

// RepoStart says where one repository of a new workspace starts. What it leaves
// empty is as in the [CreateRequest].
type RepoStart struct {
	// Repo is the request's Dir or one of its Repos, or any directory in those.
	Repo   string `json:"repo"`
	From   string `json:"from,omitempty"`
	Branch string `json:"branch,omitempty"`
}

// AdoptRequest puts an existing linked worktree under berth's care, without
// giving it away: removal releases the directory and never deletes it.
type AdoptRequest struct {
	Name string `json:"name"`
	Dir  string `json:"dir"`
}

// ForkRequest asks for an independent copy of a workspace.
type ForkRequest struct {
	Name string `json:"name"`
	// Checkpoint is where to fork from; by default the present.
	Checkpoint string `json:"checkpoint,omitempty"`
	// Env and Labels are laid over the source's. A label with no value is dropped.
	Env    Strings           `json:"env,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// TTLMS and OnExpiry are the source's when they are not set. The time counts from the fork.
	TTLMS    int64  `json:"ttl_ms,omitempty"`
	OnExpiry Expiry `json:"on_expiry,omitempty"`
	// Reach, if set, replaces the source's hosts before anything runs in the fork.
	Reach *HostsRequest `json:"reach,omitempty"`
}

// RemoveRequest says which refusals a removal may pass. Whatever it allows,
// the work is saved first.
type RemoveRequest struct {
	// Allow holds any of dirty, locked, missing, unowned, mismatched and busy.
	Allow []string `json:"allow,omitempty"`
	// Discard permits losing what cannot be saved.
	Discard bool `json:"discard,omitempty"`
}

// Removal reports what a removal did.
type Removal struct {
	Workspace
	// Already is true when the workspace had been removed before.
	Already bool `json:"already,omitempty"`
	// KeptBranches are branches that stay because their work has not landed.
	KeptBranches []string `json:"kept_branches,omitempty"`
	// Discarded names what could not be saved.
	Discarded []string `json:"discarded,omitempty"`
	// Trash is what checkpoints skip, and is kept for a revival all the same.
	Trash []Trashed `json:"trash,omitempty"`
}

// Trashed is a file or folder of a removed workspace that is in the trash.
type Trashed struct {
	// Path is relative to the workspace, or starts with ~/ for the sandbox's home,
	// or is $TMPDIR.
	Path string `json:"path"`
	// Until is when a cache expires, unless the trash's budget runs out first.
	// It is zero for what stays until the workspace is revived or forgotten.
	Until time.Time `json:"until,omitzero"`
}

// ForgetRequest deletes a workspace's record and its saved work.
type ForgetRequest struct {
	// Discard drops work that has not been merged: what was saved, the trees, and
	// the commits on a branch of berth's own.
	Discard bool `json:"discard,omitempty"`
	// Trees deletes the trees of a workspace that is in use, which otherwise stay
	// as ordinary worktrees. Discard implies it, and berth serve always sets it.
	Trees bool `json:"trees,omitempty"`
}

// VerifyRequest checks that a workspace is still what its record says.
type VerifyRequest struct {
	// Heads demands exact commits, by repository id. The key "" stands for
	// the first repository.
	Heads map[string]string `json:"heads,omitempty"`
	// Accept records a remote or default branch that was changed on purpose.
	Accept bool `json:"accept,omitempty"`
}

// Collection reports what garbage collection did.
type Collection struct {
	// Finished names workspaces whose interrupted work was completed.
	Finished []string `json:"finished"`
	// Expired names workspaces that were removed or stopped for their age.
	Expired []string `json:"expired"`
	// Orphans counts leftover directories, containers and pods removed.
	Orphans int `json:"orphans"`
	// Checkpoints counts the automatic checkpoints that were thinned.
	Checkpoints int   `json:"checkpoints"`
	FreedBytes  int64 `json:"freed_bytes"`
	// Kept says what was left alone, and why.
	Kept []string `json:"kept"`
}
