package git

import (
	"context"
	"errors"
	"io/fs"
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

func (r Repo) pinDir() string { return filepath.Join(r.Store, "anchors") }

func (r Repo) pinFile(name string) string {
	return filepath.Join(r.pinDir(), url.PathEscape(name))
}

// Pin keeps an object, and all that it reaches, under a name in the worktree's
// store. An empty object drops the name.
func (u Worktree) Pin(ctx context.Context, name, object string) error {
	if u.Repo.Store == "" {
		return fault.New(fault.Missing, "the repository is not at %s", u.Repo.CommonDir).WithHint("move it back")
	}
	if object == "" {
		return removeIfThere(u.Repo.pinFile(name))
	}
	lock, err := lockDir(ctx, u.Repo.Store)
	if err != nil {
		return err
	}
	defer lock.release()
	if err := u.secure(ctx, object); err != nil {
		return err
	}
	if err := u.Repo.writePin(name, object); err != nil {
		return err
	}
	_ = u.Repo.rollUp(ctx) // it loses nothing by failing, and the next pin tries again
	return nil
}

func (r Repo) writePin(name, object string) error {
	draft := filepath.Join(r.Store, "anchor.new")
	if err := os.WriteFile(draft, []byte(object+"\n"), 0o666); err != nil {
		return err
	}
	return os.Rename(draft, r.pinFile(name))
}

// Pinned returns the object under one of the worktree's pins, or "".
func (u Worktree) Pinned(name string) (string, error) {
	if u.Repo.Store == "" {
		return "", nil
	}
	content, err := os.ReadFile(u.Repo.pinFile(name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if id := strings.TrimSpace(string(content)); len(id) == len(u.Repo.nullID()) && isHex(id) {
		return id, nil
	}
	return "", err
}

// Pins returns the worktree's pinned objects by name. The object is empty
// where the pin's file has been garbled.
func (u Worktree) Pins(context.Context) (map[string]string, error) {
	pins := map[string]string{}
	if u.Repo.Store == "" {
		return pins, nil
	}
	entries, err := os.ReadDir(u.Repo.pinDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		name, err := url.PathUnescape(entry.Name())
		if err != nil {
			continue
		}
		if pins[name], err = u.Pinned(name); err != nil {
			return nil, err
		}
	}
	return pins, nil
}

// DropPins deletes the worktree's refs in the repository, and its store.
func (u Worktree) DropPins(ctx context.Context) error {
	if err := u.dropKeepRefs(ctx); err != nil || u.Repo.Store == "" {
		return err
	}
	if err := os.RemoveAll(u.Repo.Store); err != nil {
		return err
	}
	_ = os.Remove(filepath.Dir(u.Repo.Store)) // goes with the workspace's last store
	return nil
}

// Without turns objects into the revisions that leave them out of a walk.
func Without(objects ...string) (revisions []string) {
	for _, object := range objects {
		if object != "" {
			revisions = append(revisions, "^"+object)
		}
	}
	return revisions
}

// withoutBase names the tree too, which git leaves out only beside a commit
// that is walked.
func (u Worktree) withoutBase() []string {
	if u.Base == "" {
		return nil
	}
	return Without(u.Base, u.Base+"^{tree}")
}

// reach lists the objects that revisions reach. It fails if one is missing,
// except from a partial clone.
func (r Repo) reach(ctx context.Context, git Runner, revisions []string, options ...string) ([]string, error) {
	args := []string{"rev-list", "--objects", "--no-object-names", "--ignore-missing"}
	if promised, _ := fs.Glob(os.DirFS(r.CommonDir), "objects/pack/*.promisor"); len(promised) > 0 {
		args = append(args, "--missing=allow-any")
	}
	out, err := git.Offline().WithLines(revisions...).Line(ctx, slices.Concat(args, options, []string{"--stdin"})...)
	return strings.Fields(out), err
}

// secure makes all that an object reaches independent of the user's refs. The
// user's commits get keep refs, and whatever else the store lacks is copied to it.
func (u Worktree) secure(ctx context.Context, object string) error {
	r := u.Repo
	pins, err := u.Pins(ctx)
	if err != nil {
		return err
	}
	stored, err := r.contents()
	if err != nil {
		return err
	}
	revisions := slices.Concat([]string{object}, u.withoutBase(), Without(slices.Collect(maps.Values(pins))...))
	borrowed, err := r.reach(ctx, r.Shared(), revisions)
	if borrowed = slices.DeleteFunc(borrowed, stored.has); err != nil || len(borrowed) == 0 {
		return err
	}
	theirs, err := u.usersCommits(ctx, revisions, stored)
	if err != nil {
		return err
	}
	if len(theirs) > 0 {
		if err := u.keepUsersCommits(ctx, theirs, pins); err != nil {
			return err
		}
		if borrowed, err = r.reach(ctx, r.Shared(), append(revisions, Without(theirs...)...)); err != nil {
			return err
		}
	}
	_, err = r.writePack(ctx, slices.DeleteFunc(borrowed, stored.has))
	return err
}

// usersCommits returns the newest of the commits that revisions reach, the store
// lacks, and a branch or tag of the user's has.
func (u Worktree) usersCommits(ctx context.Context, revisions []string, stored contents) ([]string, error) {
	git := u.Repo.Shared().Offline()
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
	others, err := git.WithLines(revisions...).Line(ctx,
		"rev-list", "--ignore-missing", "--stdin", "--not", "--exclude="+u.Branch, "--branches", "--tags", "--remotes")
	if err != nil {
		return nil, err
	}
	// A copy of a shallow clone's first commit would outlive the mark that says so.
	shallow, _ := os.ReadFile(filepath.Join(u.Repo.CommonDir, "shallow"))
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
