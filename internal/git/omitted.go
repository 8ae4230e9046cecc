package git

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// Omission is a file that has been added or changed, and whose bytes the checkpoint lacks.
type Omission struct {
	// Reason is as in [Snapshot.Unread].
	Reason string

	name, mode string
}

// omit passes over a file that has been staged, since git has a version of that to show.
func (s *stage) omit(name string) {
	indexed := s.index[name]
	if s.unread[name] == "" || indexed != s.untouched[name] {
		return
	}
	o := Omission{Reason: s.unread[name], name: name, mode: modeFile}
	if indexed.regular() {
		o.mode = indexed.mode
	}
	if s.Omitted == nil {
		s.Omitted = map[string]Omission{}
	}
	s.Omitted[path.Join(s.Worktree.Rel, name)] = o
}

// WithOmitted returns the comparison of two works, in which their omitted files show as
// binary files that differ. Its trees have stand-ins for those, so they are only to be
// looked at. The zero value for from stands for a commit.
//
// Of a file that neither work holds nothing is known, so that one does not show.
func (c Comparison) WithOmitted(ctx context.Context, from, to Work) (_ Comparison, err error) {
	before, after := from.omittedUnlike(to), to.omittedUnlike(from)
	c.From, err = from.Worktree.Repo.withStandIns(ctx, c.From, before)
	if err != nil {
		return c, err
	}
	c.To, err = to.Worktree.Repo.withStandIns(ctx, c.To, after)
	c.omitted = before
	maps.Copy(c.omitted, after)
	return c, err
}

func (w Work) omittedUnlike(other Work) map[string]Omission {
	omitted := map[string]Omission{}
	for name, o := range w.Omitted {
		if _, both := slices.BinarySearch(other.Uncaptured, name); !both {
			omitted[name] = o
		}
	}
	return omitted
}

func (r Repo) withStandIns(ctx context.Context, tree string, omitted map[string]Omission) (string, error) {
	edits := map[string]entry{}
	for _, o := range omitted {
		// The zero byte makes it binary, and the digest keeps it from passing for another's rename.
		content := strings.NewReader(fmt.Sprintf("\x00%x", sha256.Sum256([]byte(o.name))))
		blob, err := r.Shared().WithStdin(content).Line(ctx, "hash-object", "-w", "--stdin")
		if err != nil {
			return "", err
		}
		edits[o.name] = entry{mode: o.mode, object: blob}
	}
	return r.editTree(ctx, tree, edits)
}
