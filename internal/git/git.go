// Package git is the only place that runs git on the host. It runs the real
// program, by argv, with no hooks, no signing and no prompts, and it never
// writes a repository's configuration.
package git

import (
	"path"
	"slices"
)

// Repo is a repository on the host, as seen from one of its checkouts.
type Repo struct {
	// CommonDir is the real path of the directory that all worktrees share.
	// It is the repository's identity.
	CommonDir string `json:"common_dir"`
	// GitDir is the checkout's own git directory.
	GitDir string `json:"git_dir"`
	// Root is the top of the checkout; empty in a bare repository.
	Root string `json:"root,omitempty"`
	// Format is the object format: sha1 or sha256.
	Format string `json:"format"`
	// Store is set in a worktree's Repo. It is the directory that git then writes new
	// objects to, and reads beside the repository's. See [Store].
	Store string `json:"store,omitempty"`
}

// Worktree is one linked worktree in a workspace: a repository's own, or that of
// one of its submodules, at any depth. A submodule's is a detached worktree of
// the user's copy of that submodule, so its commits outlive the tree.
type Worktree struct {
	// Rel is the tree's slash-separated path from the workspace's root; "."
	// for the root itself. It names the worktree, also across forks and revivals.
	Rel string `json:"rel"`
	// Repo is the repository that the tree is linked to.
	Repo Repo `json:"repo"`
	// Tree is the worktree, which a sandbox can write: nothing in it, not even
	// its .git file, may decide what git does on the host.
	Tree string `json:"tree"`
	// Admin is the worktree's real git directory, which no sandbox can write.
	Admin string `json:"admin"`
	// Private is the git directory that the sandbox sees instead.
	Private string `json:"private"`
	// Branch is the short name of the workspace's branch; empty for a
	// submodule.
	Branch string `json:"branch,omitempty"`
	// Base is the commit that the tree was created from; empty when unborn.
	Base string `json:"base,omitempty"`
	// BaseTree is the tree of Base, where that is known. It only saves asking.
	BaseTree string `json:"base_tree,omitempty"`
	// RefPrefix is refs/berth/<id>/, or a folder in it. The worktree's refs in the
	// repository are named after it.
	RefPrefix string `json:"anchors"`
	// Absent is a blob that lists, each ended by NUL, the paths of Base that a
	// sparse checkout left out of the tree; empty when it left out none.
	Absent string `json:"absent,omitempty"`

	// spareIndex is the index of a spare, which git has not registered yet. Admin is then
	// that of the checkout whose settings the spare uses.
	spareIndex string
	// Pool, if set, keeps the sandbox from other workspaces' work: it borrows the objects in
	// this directory, and not the repository's. It is the runtime's choice, so is not stored.
	Pool string `json:"-"`
}

// BranchRef is the full name of the workspace's branch; empty in a submodule.
func (w Worktree) BranchRef() string {
	if w.Branch == "" {
		return ""
	}
	return branchPrefix + w.Branch
}

// MessagePrefix starts a message about the worktree, unless that is the workspace's root.
func (w Worktree) MessagePrefix() string {
	if w.Rel == "." {
		return ""
	}
	return "in " + Quote(w.Rel) + ", "
}

// fromRoot turns paths in the worktree into paths from the workspace's root.
func (w Worktree) fromRoot(names []string) (paths []string) {
	for _, name := range names {
		paths = append(paths, path.Join(w.Rel, name))
	}
	return paths
}

// State is a worktree's HEAD and index at one moment. Every object that it names
// is pinned in the worktree's store. States compare with ==.
type State struct {
	// Worktree is the worktree's Rel.
	Worktree string `json:"unit"`
	// Head is the full name of the branch that HEAD is on inside the sandbox;
	// empty when it is detached.
	Head string `json:"head,omitempty"`
	// Aside means that Head is not the workspace's own branch, as after git
	// switch -c. Without it a restore takes any Head to mean its own branch.
	Aside bool `json:"aside,omitempty"`
	// Commit is empty on an unborn branch.
	Commit string `json:"commit,omitempty"`
	// Index is the tree of the index's merged entries.
	Index string `json:"index,omitempty"`
	// IndexExtra is an object with what Index cannot hold (conflicts,
	// intent-to-add, skip-worktree and assume-unchanged); empty when there is
	// nothing of the kind.
	IndexExtra string `json:"index_extra,omitempty"`
	// Operation is rebase, merge, bisect, cherry-pick, revert or am while one
	// is under way.
	Operation string `json:"operation,omitempty"`
	// Progress is an object with the files that git needs to go on with it.
	Progress string `json:"progress,omitempty"`
	// Refs is an object that lists the stash and the refs that were made, moved
	// or deleted inside the sandbox, or [NoRefs]. It is empty where they were not
	// recorded, and a restore then leaves them alone.
	Refs string `json:"refs,omitempty"`
}

// OnBranch reports whether HEAD is on the workspace's own branch.
func (s State) OnBranch() bool { return s.Head != "" && !s.Aside }

// NoRefs is the Refs of a state in which no ref differs from the user's.
const NoRefs = "none"

// WithoutRefs leaves HEAD, the index and the operation.
func (s State) WithoutRefs() State {
	s.Refs = ""
	return s
}

// StateOf finds the state of the worktree with a given Rel.
func StateOf(states []State, rel string) (State, bool) {
	i := slices.IndexFunc(states, func(s State) bool { return s.Worktree == rel })
	if i < 0 {
		return State{}, false
	}
	return states[i], true
}
