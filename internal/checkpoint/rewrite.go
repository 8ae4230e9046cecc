package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/scan"
)

// Rewrite gives a workspace other files and git states.
type Rewrite struct {
	// From is the checkpoint that they were worked out from.
	From   Checkpoint
	Files  []git.NewFile
	States []git.State
}

// rewriting is a rewrite that has begun to write. It is void once there is a
// checkpoint after Saved.
type rewriting struct {
	Saved   int64       `json:"saved"`
	Changes []byte      `json:"changes"`
	States  []git.State `json:"states"`
}

func (d deps) rewritingFile() string { return filepath.Join(d.workspace().Dir.Host(), "rewriting") }

// Rewrite is for a step that has just saved the present, and that takes a checkpoint
// next. It writes all or nothing. It fails with stale_read if something that it would
// overwrite has changed since r.From, and with dirty if a file is in the way.
// After a crash, [Log.RevertRewrite] takes back what was written.
func (l *Log) Rewrite(ctx context.Context, r Rewrite) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return err
	}
	wr := l.writer
	if err := wr.checkUnchanged(ctx, r); err != nil {
		return err
	}
	p, err := wr.planRewrite(r.Files)
	if err != nil {
		return err
	}
	if _, err := wr.stage(ctx, p, true, fromSources(r.Files)); err != nil {
		return err
	}
	// From here on, a caller that gives up would leave the tree half-way.
	ctx = context.WithoutCancel(ctx)
	begun := rewriting{l.history.latest().ID, encodeChanges(slices.Collect(maps.Values(p.edits))), r.States}
	data, err := json.Marshal(begun)
	if err == nil {
		err = atomicfile.Write(wr.rewritingFile(), data, atomicfile.Options{Perm: 0o600})
	}
	if err != nil {
		wr.unstage(ctx)
		return err
	}
	crashpoint.Reach("rewrite.recorded")
	err = wr.applyRewrite(ctx, &p, r)
	if err == nil {
		return nil
	}
	if failure := wr.revert(ctx, begun); failure != nil {
		return fault.New(fault.OutcomeUnknown, "only some files were written, and checkpoint %d has what was there: %w",
			begun.Saved, errors.Join(err, failure)).
			WithHint("remove the cause, then run berth undo")
	}
	return err
}

// applyRewrite writes the files first. Should it get no further, they look like
// uncommitted work. The other way round, the work would seem to take the new commits back.
func (wr *writer) applyRewrite(ctx context.Context, p *plan, r Rewrite) error {
	if err := wr.write(ctx, p); err != nil {
		return err
	}
	if len(p.left) > 0 {
		return inTheWay(p.left)
	}
	crashpoint.Reach("rewrite.files")
	states, err := wr.tree.sync(ctx)
	if err != nil {
		return err
	}
	if !slices.Equal(states, r.From.States) {
		return fault.New(fault.StaleRead, "git was used just now")
	}
	if err := wr.restoreGit(ctx, r.States); err != nil {
		return err
	}
	crashpoint.Reach("rewrite.git")
	return nil
}

func (wr *writer) checkUnchanged(ctx context.Context, r Rewrite) error {
	if !slices.Equal(wr.history.latest().States, r.From.States) {
		return fault.New(fault.StaleRead, "git was used just now")
	}
	i, err := find(wr.history.headers, r.From.ID)
	if err != nil {
		return fault.New(fault.StaleRead, "checkpoint %s was thinned out just now", r.From.ID)
	}
	then, err := wr.history.versionsAt(ctx, i)
	for _, f := range r.Files {
		was, changed := then[f.Path]
		if changed && !f.Added && was.Skip == scan.Held && was.Entry != wr.history.present.at(f.Path).Entry {
			return fault.New(fault.StaleRead, "%s changed just now", git.Quote(f.Path))
		}
	}
	return err
}

func inTheWay(paths []string) error {
	return fault.New(fault.Dirty, "files that git does not track are in the way (%s); nothing was changed",
		git.Few(git.Distinct(paths...))).
		WithHint("move them, then repeat the command")
}

// planRewrite adds to the files the directories that they need or leave empty.
func (wr *writer) planRewrite(files []git.NewFile) (plan, error) {
	p, present := plan{edits: map[string]change{}}, wr.history.present.at
	needed, emptied := map[string]uint16{}, map[string]bool{}
	var blocked []string
	for _, f := range files {
		c := change{path: f.Path, before: present(f.Path)}
		var err error
		c.after.Entry, err = describeSource(f.Source, wr.worktreeOf(f.Path).Repo.Format, c.before.Entry)
		if err != nil {
			return p, err
		}
		for dir, source := scan.Parent(f.Path), f.Source; dir != ""; dir = scan.Parent(dir) {
			if f.Source == "" {
				emptied[dir] = true
			} else if source = filepath.Dir(source); needed[dir] == 0 {
				made, _ := scan.Stat(source)
				needed[dir] = cmp.Or(made.Mode, 0o755)
			}
		}
		switch kind := c.before.Kind; {
		case c.before.Entry == c.after.Entry, kind == scan.Dir && (f.Source == "" || c.after.Kind == scan.Dir):
		case c.before.Skip != scan.Held, f.Added && kind != scan.Absent && kind != scan.Dir:
			blocked = append(blocked, f.Path)
		default:
			p.edits[f.Path] = c
		}
	}
	for dir, mode := range needed {
		before := present(dir)
		_, deleted := p.edits[dir]
		if before.Kind == scan.Absent || deleted {
			p.edits[dir] = change{dir, before, version{Entry: scan.Entry{Kind: scan.Dir, Mode: mode}}}
		} else if before.Kind != scan.Dir {
			blocked = append(blocked, dir)
		}
	}
	for dir := range emptied {
		_, planned := p.edits[dir]
		// The guest leaves one that is not empty.
		if before := present(dir); !planned && needed[dir] == 0 && before.Kind == scan.Dir &&
			before.Skip == scan.Held && !wr.config.hasWorktree(dir) {
			p.edits[dir] = change{path: dir, before: before}
		}
	}
	if len(blocked) > 0 {
		return p, inTheWay(blocked)
	}
	return p, nil
}

// describeSource returns the entry of a copy. A file that replaces another keeps that
// one's permissions, unless it differs in being executable.
func describeSource(source, format string, replaced scan.Entry) (scan.Entry, error) {
	if source == "" {
		return scan.Entry{}, nil
	}
	found, err := scan.Stat(source)
	e := found.Entry
	if err != nil || e.Kind != scan.File {
		return e, err
	}
	if replaced.HasBytes() && replaced.Mode&0o100 == e.Mode&0o100 {
		e.Mode = replaced.Mode
	}
	file, err := os.Open(source)
	if err != nil {
		return e, err
	}
	defer file.Close()
	hash := scan.NewHash(format, e.Size)
	_, err = io.Copy(hash, file)
	e.Content = string(hash.Sum(nil))
	return e, err
}

func fromSources(all []git.NewFile) supplier {
	sources := make(map[string]string, len(all))
	for _, f := range all {
		sources[f.Path] = f.Source
	}
	return func(_ context.Context, files []wanted, use consumer) error {
		for _, f := range files {
			content, err := os.Open(sources[f.path])
			if err != nil {
				return err
			}
			if err := errors.Join(use(f, content), content.Close()); err != nil {
				return err
			}
		}
		return nil
	}
}

// RevertRewrite takes back a rewrite that no checkpoint has followed, as after a
// crash. It costs nothing when there is none.
func (l *Log) RevertRewrite(ctx context.Context) error {
	data, err := os.ReadFile(l.rewritingFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return err
	}
	var begun rewriting
	if json.Unmarshal(data, &begun) != nil || begun.Saved != l.history.latest().ID {
		return os.Remove(l.rewritingFile())
	}
	return l.writer.revert(ctx, begun)
}

// revert puts back what still is as the rewrite left it, and so overwrites nothing
// that cannot be made again. It leaves alone a worktree that others have built on.
func (wr *writer) revert(ctx context.Context, begun rewriting) error {
	changes, err := decodeChanges(string(begun.Changes))
	if err != nil {
		return err
	}
	states, err := wr.tree.syncAndScan(ctx, true, true)
	if err != nil {
		return err
	}
	saved, back, builtOn := wr.history.latest().States, slices.Clone(states), map[string]bool{}
	for i, now := range states {
		before, _ := git.StateOf(saved, now.Worktree)
		after, _ := git.StateOf(begun.States, now.Worktree)
		if now.Commit != before.Commit && now.Commit != after.Commit {
			builtOn[now.Worktree] = true
		} else if now.Commit != before.Commit || now.Index == after.Index {
			back[i], back[i].Refs = before, now.Refs
		}
	}
	p := plan{edits: map[string]change{}}
	for _, c := range changes {
		now := wr.tree.seen(c.path)
		if now.Entry == c.after.Entry && !builtOn[wr.worktreeOf(c.path).Rel] {
			p.edits[c.path] = change{path: c.path, before: now, after: c.before}
		}
	}
	if _, err := wr.stage(ctx, p, true, wr.fetch); err != nil {
		return err
	}
	if !slices.Equal(back, states) {
		if err := wr.restoreGit(ctx, back); err != nil {
			wr.unstage(ctx)
			return err
		}
	}
	if err := wr.write(ctx, &p); err != nil {
		return err
	}
	return os.Remove(wr.rewritingFile())
}
