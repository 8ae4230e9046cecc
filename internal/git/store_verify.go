package git

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// Verify fails with an [*Error] if an object is missing that the worktree's
// saved work, branch or index needs. First it puts back keep refs that have been
// deleted, and gives the repository what it lacks and the store has.
func (s Store) Verify(ctx context.Context) error {
	pins, err := s.Pins()
	if err != nil {
		return err
	}
	var keepRefs []RefUpdate
	if s.worktree.Base != "" {
		keepRefs = append(keepRefs, s.worktree.keepBase())
	}
	for name, id := range pins {
		if id == "" {
			return &Error{Args: []string{"pin"}, Status: 128, Stderr: s.pinFile(name) + " is garbled"}
		}
		if strings.HasPrefix(name, keepRefPins) {
			keepRefs = append(keepRefs, RefUpdate{Name: s.worktree.keepRef(id), New: id})
		}
	}
	if err := s.repo.UpdateRefs(ctx, keepRefs...); err != nil {
		return err
	}
	check := func(git Runner, revisions []string, options ...string) (string, error) {
		args := []string{"rev-list", "--objects", "--no-object-names", "--missing=allow-promisor", "--single-worktree"}
		return git.Offline().WithLines(revisions...).Line(ctx, slices.Concat(args, options, []string{"--stdin"})...)
	}
	if _, err := check(s.repo.Shared(), []string{s.repo.orEmpty(s.worktree.Base)}, "--quiet", "--no-walk"); err != nil {
		return err
	}
	if _, err := check(s.repo.Shared(), slices.AppendSeq(s.withoutBase(), maps.Values(pins)), "--quiet"); err != nil {
		return err
	}
	head, err := s.worktree.Head(ctx)
	if err != nil {
		return err
	}
	revisions := append(s.withoutBase(), s.repo.orEmpty(head))
	if _, err := check(at(s.worktree.Admin), revisions, "--quiet", "--indexed-objects"); !Exited(err, 128) {
		return err
	}
	needed, err := check(s.repo.withStore(at(s.worktree.Admin)), revisions, "--indexed-objects")
	if err != nil {
		return err
	}
	return s.copyToRepo(ctx, strings.Fields(needed))
}
