package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// register makes the worktree a locked, linked worktree with nothing checked out,
// and reports whether it made the branch.
//
// The worktree's git directory is laid out as gitrepository-layout(5) gives it
// and appears by one rename. git worktree add would start three more processes,
// show other gits a half-made entry, and refuse a tree that has files already.
func (w Worktree) register(ctx context.Context, source Repo, reason string) (madeBranch bool, err error) {
	r := w.Repo
	lock, err := lockDir(ctx, r.CommonDir)
	if err != nil {
		return false, err
	}
	defer lock.release()
	updates := w.keepBase()
	if w.Branch != "" {
		if err := r.checkFree(ctx, w.Branch, w.Admin); err != nil {
			return false, err
		}
		madeBranch = w.Base != ""
		if madeBranch {
			updates = append(updates, RefUpdate{Name: branchPrefix + w.Branch, New: w.Base, Create: true})
		}
	}
	err = r.updateOwnRefs(ctx, r.Shared().holding(lock), updates)
	if err != nil && madeBranch {
		// Asking first would cost every new branch a process.
		if tip, _ := r.Tip(ctx, w.Branch); tip != "" {
			madeBranch, err = false, r.updateOwnRefs(ctx, r.Shared().holding(lock), w.keepBase())
		}
	}
	if err != nil {
		return false, err
	}
	if !w.registered() {
		staged := w.stagingDir()
		err := errors.Join(os.RemoveAll(staged), os.RemoveAll(w.Admin), os.MkdirAll(filepath.Dir(w.Admin), 0o777))
		if err != nil {
			return madeBranch, err
		}
		if err := w.writeAdminDir(ctx, staged, source, reason); err != nil {
			return madeBranch, err
		}
		if err := os.Rename(staged, w.Admin); err != nil {
			return madeBranch, err
		}
		_ = os.Remove(filepath.Dir(staged)) // goes only if it is empty
	}
	return madeBranch, writeFiles(w.Tree, map[string]string{".git": "gitdir: " + w.Admin + "\n"})
}

// registered also holds for an adopted submodule, whose git directory is a
// repository of its own.
func (w Worktree) registered() bool {
	return linkedTree(w.Admin) == w.Tree || w.Branch == "" && w.Admin == w.Repo.CommonDir && exists(w.Admin)
}

// stagingDir is where the git directory is while it is made or deleted. It is as
// deep as Admin, so that the same relative commondir serves in both places.
func (w Worktree) stagingDir() string {
	return filepath.Join(w.Repo.CommonDir, "berth", filepath.Base(w.Admin))
}

func (w Worktree) writeAdminDir(ctx context.Context, dir string, source Repo, reason string) error {
	head, setHead := w.Base, []string{"update-ref", "--no-deref", "HEAD", w.Base}
	if w.Branch != "" {
		head, setHead = "ref: "+branchPrefix+w.Branch, []string{"symbolic-ref", "HEAD", branchPrefix + w.Branch}
	}
	files := map[string]string{
		"HEAD": head + "\n", "commondir": "../..\n", "gitdir": filepath.Join(w.Tree, ".git") + "\n",
		"locked": reason, markerFile: "",
	}
	reftable := w.Repo.reftable()
	if reftable {
		files["HEAD"], files["refs/heads"], files["reftable/tables.list"] = "ref: refs/heads/.invalid\n", "", ""
	}
	// As git worktree add does, take these from the checkout it is run in.
	for _, name := range []string{"info/sparse-checkout", "config.worktree"} {
		content, err := os.ReadFile(filepath.Join(source.GitDir, name))
		if err == nil {
			files[name] = string(content)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := writeFiles(dir, files); err != nil {
		return err
	}
	if err := w.linkKeys(dir, source); err != nil {
		return err
	}
	if _, ok := files["config.worktree"]; ok {
		const notSet = 5
		for _, key := range []string{"core.bare", "core.worktree"} {
			err := w.Repo.Shared().Run(ctx, "config", "--file", dir+"/config.worktree", "--unset-all", key)
			if err != nil && !Exited(err, notSet) {
				return err
			}
		}
	}
	if reftable {
		return at(dir).Run(ctx, setHead...)
	}
	return nil
}

// linkKeys lets git-crypt find its keys, which it looks for in each worktree's own git
// directory. With a link, locking the repository locks the worktree too.
func (w Worktree) linkKeys(admin string, source Repo) error {
	for _, dir := range []string{w.Repo.CommonDir, source.GitDir} {
		if found, err := filepath.EvalSymlinks(filepath.Join(dir, cryptKeys)); err == nil {
			target, err := filepath.Rel(w.Admin, found)
			if err != nil {
				return err
			}
			return os.Symlink(target, filepath.Join(admin, cryptKeys))
		}
	}
	return nil
}

func writeFiles(dir string, files map[string]string) error {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
			return err
		}
	}
	return nil
}

// Unregister makes git forget the worktree. It leaves the tree, the branch and
// the pins, and any entry that has come to name another tree.
func (w Worktree) Unregister(ctx context.Context) error {
	if filepath.Dir(w.Admin) != filepath.Join(w.Repo.CommonDir, "worktrees") {
		return nil
	}
	lock, err := lockDir(ctx, w.Repo.CommonDir)
	if err != nil {
		return ignoreMissing(err)
	}
	defer lock.release()
	if err := w.releaseShown(ctx); err != nil {
		return err
	}
	stagingDir := w.stagingDir()
	if err := os.RemoveAll(stagingDir); err != nil {
		return err
	}
	if tree := linkedTree(w.Admin); tree == w.Tree || tree == "" {
		if err := os.MkdirAll(filepath.Dir(stagingDir), 0o777); err != nil {
			return err
		}
		if err := os.Rename(w.Admin, stagingDir); ignoreMissing(err) != nil {
			return err
		}
	}
	err = os.RemoveAll(stagingDir)
	// These two go only if they are empty.
	_ = os.Remove(filepath.Dir(stagingDir))
	_ = os.Remove(filepath.Dir(w.Admin))
	return err
}
