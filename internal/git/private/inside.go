package private

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/gitdir"
	"github.com/berth/berth/internal/tree/index"
)

func errBadAnswer() error {
	return errors.New("the sandbox gave an answer that git could not have given")
}

// checkLook admits only what is safe to put on git's command line, in a
// checkpoint and on a terminal.
func checkLook(look gitdir.Look, format index.Format) error {
	switch {
	case look.Head != "" && !gitdir.ValidRef(look.Head),
		look.Commit != "" && !format.ValidID(look.Commit),
		look.Head == "" && look.Commit == "",
		!slices.Contains([]string{"", "rebase", "merge", "bisect", "cherry-pick", "revert", "am"}, look.Operation):
		return errBadAnswer()
	}
	return nil
}

// readInside makes u.Inside the state behind a look, once the host has and
// pins all of its objects.
func (u *worktree) readInside(ctx context.Context, look gitdir.Look) error {
	if err := checkLook(look, u.format()); err != nil {
		return err
	}
	last := u.Inside
	state := last.State
	state.Head, state.Commit, state.Operation = look.Head, look.Commit, look.Operation
	state.Aside = look.Head != "" && look.Head != u.branch()

	var (
		snapshot gitdir.Snapshot
		extra    index.Extra
		err      error
	)
	fresh := look.IndexDigest != last.Look.IndexDigest || look.Progress != last.Look.Progress
	if fresh {
		if snapshot, extra, err = u.snapshotInside(ctx); err != nil {
			return err
		}
		if state.Index = snapshot.Tree; snapshot.IndexDigest != look.IndexDigest {
			look.IndexStamp, look.IndexDigest = "", snapshot.IndexDigest
		}
	}
	if fresh || state.Commit != last.State.Commit {
		needed := map[string]string{state.Index: "tree"}
		if state.Commit != "" {
			if needed[state.Commit] != "" {
				return errBadAnswer()
			}
			needed[state.Commit] = "commit"
		}
		for _, blob := range extra.Blobs() {
			if needed[blob] == "" {
				needed[blob] = "blob"
			}
		}
		named := idsIn(snapshot.Progress, u.format())
		types, err := u.receive(ctx, needed, named)
		if err != nil {
			return err
		}
		if fresh {
			named = slices.DeleteFunc(named, func(id string) bool { return types[id] != "commit" })
			if state.IndexExtra, err = u.storeExtra(ctx, extra); err != nil {
				return err
			}
			if state.Progress, err = u.storeProgress(ctx, snapshot.Progress, named); err != nil {
				return err
			}
		}
	}
	if contentOf(state) != contentOf(last.State) || state.Progress != last.State.Progress {
		if err := u.pinState(ctx, state); err != nil {
			return err
		}
	}
	u.Inside = side{Look: look, State: state}
	return nil
}

func (u *worktree) snapshotInside(ctx context.Context) (gitdir.Snapshot, index.Extra, error) {
	snapshot, err := wire.GitSnapshot.Call(ctx, u.config.Guest, u.privateDir())
	if err == nil && snapshot.Tree == "" {
		tree := make(limited, 0, 2*u.format().Size()+1)
		err = u.gitInside(ctx, nil, &tree, "write-tree", "--missing-ok")
		snapshot.Tree = strings.TrimSpace(string(tree))
	}
	if err != nil {
		return snapshot, nil, err
	}
	if !u.format().ValidID(snapshot.Tree) {
		return snapshot, nil, errBadAnswer()
	}
	extra, err := index.ParseExtra(snapshot.Extra, u.format())
	return snapshot, extra, err
}

// limited takes as many bytes as it has capacity for.
type limited []byte

func (l *limited) Write(p []byte) (int, error) {
	if len(*l)+len(p) > cap(*l) {
		return 0, errBadAnswer()
	}
	*l = append(*l, p...)
	return len(p), nil
}

// idsIn finds the full object ids that an operation's files mention.
func idsIn(text []byte, format index.Format) []string {
	var ids []string
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r <= ' ' || r == '[' || r == ']' }) {
		if len(word) == 2*format.Size() && format.ValidID(string(word)) {
			ids = append(ids, string(word))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// gitInside runs git on the private directory, with [gitdir.MergedIndex] for
// its index. It never looks at the tree or the network.
func (u *worktree) gitInside(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	env := caller.Environ(u.config.Env).Filter(func(name string) bool { return !strings.HasPrefix(name, "GIT_") })
	result, err := wire.Run(ctx, u.config.Guest, wire.Command{
		Argv: slices.Concat([]string{"git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"}, plainIndex(), args),
		Dir:  u.Private,
		Env: slices.Concat([]string(env), git.OfflineEnv(), []string{
			"GIT_DIR=" + u.Private, "GIT_WORK_TREE=" + u.Private, "GIT_INDEX_FILE=" + path.Join(u.Private, gitdir.MergedIndex), "LC_ALL=C",
		}),
		Stdin: stdin, Stdout: stdout,
	})
	if err == nil && result.ExitCode != 0 {
		stderr, _, _ := bytes.Cut(clip.Head(result.Stderr, 300), []byte("\n"))
		return &git.Error{Args: args, Status: result.ExitCode, Stderr: string(stderr)}
	}
	return err
}

// moveInside gives the private directory a state, and a set of saved refs unless that is nil.
// Unless it is forced, it moves only what differs from u.Inside, and only if that
// is still what is there.
func (u *worktree) moveInside(ctx context.Context, to git.State, saved *gitdir.SavedRefs, forced bool, reason string) error {
	last := u.Inside
	move := gitdir.Move{SetHead: forced || to.Commit != last.State.Commit, Head: to.Head, Commit: to.Commit, SetOperation: forced, Reason: reason}
	if !forced {
		move.From = &last.Look
	}
	if err := u.send(ctx, to.Commit, to.Index, to.IndexExtra, to.Progress); err != nil {
		return err
	}
	if move.SavedRefs = saved; saved != nil {
		if err := u.send(ctx, savedObjects(*saved)...); err != nil {
			return err
		}
	}
	var encoded []byte
	digest := last.Look.IndexDigest
	if forced || contentOf(to).staged != contentOf(last.State).staged {
		ix, err := u.loadIndex(ctx, contentOf(to).staged)
		if err != nil {
			return err
		}
		encoded, digest = ix.Encode(), ix.Digest()
	}
	if to.Progress != "" {
		var err error
		if move.Progress, err = u.readFile(ctx, to.Progress, progressFile); err != nil {
			return err
		}
	}
	after, err := wire.Upload[gitdir.Look](ctx, u.config.Guest, wire.GitMove, request(u, move), bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	// What was asked for, not what was seen: git may have gone on since.
	u.Inside = side{State: to, Look: gitdir.Look{
		Head: to.Head, Commit: to.Commit, IndexDigest: digest, Operation: to.Operation, Progress: after.Progress,
	}}
	if after.IndexDigest == digest {
		u.Inside.Look.IndexStamp = after.IndexStamp
	}
	return nil
}

// repair rebuilds the damaged parts of the private directory from what the host
// last had of them. It is also how a guest with files of its own gets one.
func (u *worktree) repair(ctx context.Context, damage gitdir.Damage) (gitdir.Look, error) {
	failed := gitdir.Look{Damage: damage}
	config, from, err := readSettings(ctx, u.Worktree)
	if err != nil {
		return failed, err
	}
	u.Sources = from
	var borrowed []string
	if !u.config.SeparateFiles {
		borrowed = borrowedDirectories(u.Worktree)
	} else if damage&gitdir.DamagedObjects != 0 {
		if err := u.startSending(ctx); err != nil {
			return failed, err
		}
	}
	// A crash half-way must not leave a directory that looks whole but is not,
	// so the sync state remembers the damage until all of it is repaired.
	u.Repairing |= damage
	if err := u.save(); err != nil {
		return failed, err
	}
	if _, err := wire.GitRepair.Call(ctx, u.config.Guest, request(u, wire.GitParts{Damage: damage, Files: u.skeleton(config, borrowed)})); err != nil {
		return failed, err
	}
	if u.Mirror = (mirrored{}); u.supply != nil {
		u.supply.announced = false
	}
	if err := u.refreshMirror(ctx, gitdir.Look{}); err != nil {
		return failed, err
	}
	if err := u.repairState(ctx, damage); err != nil {
		return failed, err
	}
	if damage&gitdir.DamagedRefs != 0 {
		if err := u.addSavedRefs(ctx, liveRefsPin); err != nil {
			return failed, err
		}
	}
	looks, err := look(ctx, u.config.Guest, u)
	if err != nil {
		return failed, err
	}
	if looks[0].Damage != 0 {
		return looks[0], fmt.Errorf("%s is damaged and could not be repaired", u.Private)
	}
	if u.Repairing = 0; !u.config.SeparateFiles || damage != gitdir.DamagedWhole {
		caller.Note(ctx, "%sthe sandbox's git directory was damaged; what was missing has been put back as of the last command", u.where())
	}
	return looks[0], nil
}

// repairState leaves alone whichever of HEAD and the index is sound, since it may
// be newer than what the host has.
func (u *worktree) repairState(ctx context.Context, damage gitdir.Damage) error {
	const both = gitdir.DamagedHead | gitdir.DamagedIndex
	const reason = "berth: repaired"
	last := u.Inside.State
	var encoded []byte
	switch damage & both {
	case 0:
		return nil
	case both:
		return u.moveInside(ctx, last, nil, true, reason)
	case gitdir.DamagedIndex:
		ix, err := u.loadIndex(ctx, contentOf(last).staged)
		if err != nil {
			return err
		}
		encoded, u.Inside.Look.IndexStamp, u.Inside.Look.IndexDigest = ix.Encode(), "", ix.Digest()
	}
	move := gitdir.Move{SetHead: damage&gitdir.DamagedHead != 0, Head: last.Head, Commit: last.Commit, KeepBranch: true, Reason: reason}
	_, err := wire.Upload[gitdir.Look](ctx, u.config.Guest, wire.GitMove, request(u, move), bytes.NewReader(encoded))
	return err
}

// awaitInside fails with busy unless git inside lets go of its locks within a
// second. Those of a killed git go with any look.
func (u *worktree) awaitInside(ctx context.Context) error {
	for deadline := time.Now().Add(time.Second); u.lockedInside; {
		if time.Now().After(deadline) {
			return errGitInside()
		}
		time.Sleep(50 * time.Millisecond)
		looks, err := look(ctx, u.config.Guest, u)
		if err == nil {
			err = u.sync(ctx, looks[0])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func errGitInside() error {
	return fault.New(fault.Busy, "git is running inside the sandbox, and holds a lock").WithHint("let that git command finish, or stop it")
}

// reown has [gitdir.Dir.Reown] done once for a private directory of root's. It
// fails only while git is at work inside, and the next sync tries again.
func (u *worktree) reown(ctx context.Context, look gitdir.Look) {
	if u.Reowned || look.Damage != 0 || os.Geteuid() != 0 {
		return
	}
	_, err := wire.GitReown.Call(ctx, u.config.Guest, u.privateDir())
	u.Reowned = err == nil
}
