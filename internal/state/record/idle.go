package record

import "slices"

// maxSynced bounds [Repo.Synced], and so how many syncs undo can go back over before a
// branch without work is taken for one whose work has landed.
const maxSynced = 16

// Idle reports whether a head is the base, or where syncs have taken a branch
// that had no commit of its own.
func (r Repo) Idle(head string) bool { return head == r.Base || slices.Contains(r.Synced, head) }

// NoteIdle makes [Repo.Idle] true for a head.
func (r *Repo) NoteIdle(head string) {
	r.Synced = slices.Concat(r.Synced[max(0, len(r.Synced)+1-maxSynced):], []string{head})
}
