package git

import (
	"context"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
)

// keepRefPins starts the pins that record the worktree's keep refs, but for Base.
const keepRefPins = "pin/"

func (s Store) pinDir() string { return filepath.Join(s.repo.Store, "anchors") }

func (s Store) pinFile(name string) string { return filepath.Join(s.pinDir(), url.PathEscape(name)) }

// Pin keeps an object, and all that it reaches, under a name in the worktree's
// store. An empty object drops the name.
func (s Store) Pin(ctx context.Context, name, object string) error {
	if s.repo.Store == "" {
		return fault.New(fault.Missing, "the repository is not at %s", s.repo.CommonDir).
			WithHint("if it was moved, run berth ls in its new place")
	}
	if object == "" {
		return removeIfThere(s.pinFile(name))
	}
	lock, err := lockDir(ctx, s.repo.Store)
	if err != nil {
		return err
	}
	defer lock.release()
	if err := s.makeIndependent(ctx, object); err != nil {
		return err
	}
	if err := s.writePin(name, object); err != nil {
		return err
	}
	_ = s.rollUp(ctx) // it loses nothing by failing, and the next pin tries again
	return nil
}

func (s Store) writePin(name, object string) error {
	draft := filepath.Join(s.repo.Store, "anchor.new")
	if err := os.WriteFile(draft, []byte(object+"\n"), 0o666); err != nil {
		return err
	}
	return os.Rename(draft, s.pinFile(name))
}

// Pinned returns the object under one of the worktree's pins, or "".
func (s Store) Pinned(name string) (string, error) {
	if s.repo.Store == "" {
		return "", nil
	}
	content, err := os.ReadFile(s.pinFile(name))
	if id := strings.TrimSpace(string(content)); len(id) == len(s.repo.nullID()) && isHex(id) {
		return id, nil
	}
	return "", ignoreMissing(err)
}

// Pins returns the worktree's pinned objects by name. The object is empty
// where the pin's file has been garbled.
func (s Store) Pins() (map[string]string, error) {
	pins := map[string]string{}
	if s.repo.Store == "" {
		return pins, nil
	}
	entries, err := os.ReadDir(s.pinDir())
	if ignoreMissing(err) != nil {
		return nil, err
	}
	for _, entry := range entries {
		name, err := url.PathUnescape(entry.Name())
		if err != nil {
			continue
		}
		pins[name], err = s.Pinned(name)
		if err != nil {
			return nil, err
		}
	}
	return pins, nil
}

// pinnedUnder returns the objects of the pins whose names start with a prefix.
func pinnedUnder(pins map[string]string, prefix string) (ids []string) {
	for name, id := range pins {
		if strings.HasPrefix(name, prefix) && id != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

// Drop deletes the worktree's refs in the repository, and its store.
func (s Store) Drop(ctx context.Context) error {
	prefix := s.worktree.RefPrefix
	if !strings.HasPrefix(prefix, "refs/berth/") || prefix == "refs/berth/" {
		return fault.New(fault.Damaged, "%q is not a prefix of a workspace's refs", prefix)
	}
	if err := s.repo.dropRefs(ctx, s.worktree.keepRef("*"), prefix); err != nil || s.repo.Store == "" {
		return err
	}
	if err := os.RemoveAll(s.repo.Store); err != nil {
		return err
	}
	_ = os.Remove(filepath.Dir(s.repo.Store)) // goes with the workspace's last store
	return nil
}

// Without turns objects into the revisions that leave them out of a git rev-list.
func Without(objects ...string) (revisions []string) {
	for _, object := range nonEmpty(objects) {
		revisions = append(revisions, "^"+object)
	}
	return revisions
}

// withoutBase names the tree too, which git leaves out only beside a commit
// that is walked.
func (s Store) withoutBase() []string {
	if s.worktree.Base == "" {
		return nil
	}
	return Without(s.worktree.Base, s.worktree.Base+"^{tree}")
}

// reachable lists the objects that revisions reach. It fails if one is missing,
// except from a partial clone.
func (s Store) reachable(ctx context.Context, revisions []string) ([]string, error) {
	args := []string{"rev-list", "--objects", "--no-object-names", "--ignore-missing"}
	if len(glob(s.repo.CommonDir, "objects/pack/*.promisor")) > 0 {
		args = append(args, "--missing=allow-any")
	}
	out, err := s.repo.Shared().Offline().WithLines(revisions...).Line(ctx, append(args, "--stdin")...)
	return strings.Fields(out), err
}

// makeIndependent makes all that an object reaches independent of the user's refs. The
// user's commits get keep refs, and whatever else the store lacks is copied to it.
func (s Store) makeIndependent(ctx context.Context, object string) error {
	pins, err := s.Pins()
	if err != nil {
		return err
	}
	stored, err := s.contents()
	if err != nil {
		return err
	}
	revisions := slices.Concat([]string{object}, s.withoutBase(), Without(slices.Collect(maps.Values(pins))...))
	borrowed, err := s.reachable(ctx, revisions)
	borrowed = slices.DeleteFunc(borrowed, stored.has)
	if err != nil || len(borrowed) == 0 {
		return err
	}
	theirs, err := s.usersCommits(ctx, revisions, stored)
	if err != nil {
		return err
	}
	if len(theirs) > 0 {
		if err := s.keepUsersCommits(ctx, theirs, pins); err != nil {
			return err
		}
		borrowed, err = s.reachable(ctx, append(revisions, Without(theirs...)...))
		if err != nil {
			return err
		}
	}
	_, err = s.writePack(ctx, slices.DeleteFunc(borrowed, stored.has))
	return err
}

// usersCommits returns the newest of the commits that revisions reach, the store
// lacks, and a branch or tag of the user's has.
func (s Store) usersCommits(ctx context.Context, revisions []string, stored contents) ([]string, error) {
	git := s.repo.Shared().Offline()
	all, err := git.WithLines(revisions...).Line(ctx, "rev-list", "--ignore-missing", "--parents", "--stdin")
	if err != nil {
		return nil, err
	}
	parents := map[string][]string{}
	for line := range strings.Lines(all) {
		if ids := strings.Fields(line); !stored.has(ids[0]) {
			parents[ids[0]] = ids[1:]
		}
	}
	if len(parents) == 0 {
		return nil, nil
	}
	others, err := git.WithLines(revisions...).Line(ctx, "rev-list", "--ignore-missing", "--stdin",
		"--not", "--exclude="+s.worktree.Branch, "--branches", "--tags", "--remotes")
	if err != nil {
		return nil, err
	}
	// A copy of a shallow clone's first commit would outlive the mark that says so.
	shallow, _ := os.ReadFile(filepath.Join(s.repo.CommonDir, "shallow"))
	for id := range strings.FieldsSeq(others) {
		if !strings.Contains(string(shallow), id) {
			delete(parents, id)
		}
	}
	newest := maps.Clone(parents)
	for _, ids := range parents {
		for _, id := range ids {
			delete(newest, id)
		}
	}
	return slices.Sorted(maps.Keys(newest)), nil
}

// Verify fails with an [*Error] if an object is missing that the worktree's
// saved work, branch or index needs. First it puts back keep refs that have been
// deleted, and gives the repository what it lacks and the store has.
func (s Store) Verify(ctx context.Context) error {
	pins, err := s.Pins()
	if err != nil {
		return err
	}
	keepRefs := s.worktree.keepBase()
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
