package wire

import "github.com/berth/berth/internal/tree/gitdir"

// The methods on a private git directory, each that of [gitdir.Dir] by the same
// name. None of them starts git.
const (
	GitLook         Method[[]GitRequest[gitdir.Look], []gitdir.Look] = "git.look"
	GitSnapshot     Method[gitdir.Location, gitdir.Snapshot]         = "git.snapshot"
	GitMirror       Method[GitRequest[gitdir.Mirror], bool]          = "git.mirror"
	GitHooks        Method[GitRequest[gitdir.Hooks], None]           = "git.hooks"
	GitRepair       Method[GitRequest[GitParts], None]               = "git.repair"
	GitSavedRefs    Method[gitdir.Location, gitdir.SavedRefs]        = "git.saved-refs"
	GitAddSavedRefs Method[GitRequest[gitdir.SavedRefs], None]       = "git.add-saved-refs"
	GitLargeFiles   Method[gitdir.Location, []string]                = "git.large-files"
	GitReown        Method[gitdir.Location, None]                    = "git.reown"
	// GitMove is an [Upload] of the new index, or of nothing to leave it alone.
	// Its result is a [gitdir.Look].
	GitMove Method[GitRequest[gitdir.Move], None] = "git.move"
)

// GitRequest is a method's argument, with the directory that it is for.
type GitRequest[T any] struct {
	Dir gitdir.Location
	Arg T
}

// GitParts are the arguments of [gitdir.Repair].
type GitParts struct {
	Damage gitdir.Damage
	Files  map[string][]byte
}
