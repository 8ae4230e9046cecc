package git

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// CheckObjects fails with an [*Error] if an object is missing that the worktree's
// saved work, branch or index needs. First it puts back keep refs that have been
// deleted, and gives the repository what it lacks and the store has.
func (u Worktree) CheckObjects(ctx context.Context) error {
	r := u.Repo
	pins, err := u.Pins(ctx)
	if err != nil {
		return err
	}
	var keepRefs []RefUpdate
	if u.Base != "" {
		keepRefs = append(keepRefs, u.keepBase())
	}
	for name, id := range pins {
		if id == "" {
			return &Error{Args: []string{"pin"}, Status: 128, Stderr: r.pinFile(name) + " is garbled"}
		}
		if strings.HasPrefix(name, keepRefPins) {
			keepRefs = append(keepRefs, RefUpdate{Name: u.keepRef(id), New: id})
		}
	}
	if err := r.UpdateRefs(ctx, keepRefs...); err != nil {
		return err
	}
	check := func(git Runner, revisions []string, options ...string) (string, error) {
		args := []string{"rev-list", "--objects", "--no-object-names", "--missing=allow-promisor", "--single-worktree"}
		return git.Offline().WithLines(revisions...).Line(ctx, slices.Concat(args, options, []string{"--stdin"})...)
	}
	if _, err := check(r.Shared(), []string{r.orEmpty(u.Base)}, "--quiet", "--no-walk"); err != nil {
		return err
	}
	if _, err := check(r.Shared(), slices.AppendSeq(u.withoutBase(), maps.Values(pins)), "--quiet"); err != nil {
		return err
	}
	head, err := u.Head(ctx)
	if err != nil {
		return err
	}
	revisions := append(u.withoutBase(), r.orEmpty(head))
	if _, err := check(at(u.Admin), revisions, "--quiet", "--indexed-objects"); !Exited(err, 128) {
		return err
	}
	needed, err := check(r.storing(at(u.Admin)), revisions, "--indexed-objects")
	if err != nil {
		return err
	}
	return r.copyOut(ctx, strings.Fields(needed))
}
