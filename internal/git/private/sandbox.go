package private

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/gitdir"
	"github.com/berth/berth/internal/tree/index"
)

// sandboxSide reads and moves the private directory, through the guest. It checks
// every answer.
type sandboxSide struct {
	*worktree
	objects  *objectStore
	transfer *transfer
	server   *objectServer
}

var errBadAnswer = errors.New("the sandbox gave an answer that git could not have given")

// checkLook admits only what is safe to put on git's command line, in a
// checkpoint and on a terminal.
func checkLook(look gitdir.Look, format index.Format) error {
	switch {
	case look.Head != "" && !gitdir.ValidRef(look.Head),
		look.Commit != "" && !format.ValidID(look.Commit),
		look.Head == "" && look.Commit == "",
		!slices.Contains([]string{"", "rebase", "merge", "bisect", "cherry-pick", "revert", "am"}, look.Operation):
		return errBadAnswer
	}
	return nil
}

// refresh makes u.Inside the state behind a look, once the host has and
// pins all of its objects.
func (u *sandboxSide) refresh(ctx context.Context, look gitdir.Look) error {
	if err := checkLook(look, u.format()); err != nil {
		return err
	}
	last := u.Inside
	state := last.State
	state.Head, state.Commit, state.Operation = look.Head, look.Commit, look.Operation
	state.Aside = look.Head != "" && look.Head != u.BranchRef()

	var (
		snapshot gitdir.Snapshot
		extra    index.Extra
		err      error
	)
	fresh := look.IndexDigest != last.Look.IndexDigest || look.Progress != last.Look.Progress
	if fresh {
		snapshot, extra, err = u.snapshot(ctx)
		if err != nil {
			return err
		}
		state.Index = snapshot.Tree
		if snapshot.IndexDigest != look.IndexDigest {
			look.IndexStamp, look.IndexDigest = "", snapshot.IndexDigest
		}
	}
	if fresh || state.Commit != last.State.Commit {
		needed := objectTypes{state.Index: "tree"}
		if state.Commit != "" {
			if needed[state.Commit] != "" {
				return errBadAnswer
			}
			needed[state.Commit] = "commit"
		}
		for _, blob := range extra.Blobs() {
			needed[blob] = cmp.Or(needed[blob], "blob")
		}
		named := idsIn(snapshot.Progress, u.format())
		types, err := u.transfer.receive(ctx, needed, named)
		if err != nil {
			return err
		}
		if fresh {
			named = slices.DeleteFunc(named, func(id string) bool { return types[id] != "commit" })
			state.IndexExtra, err = u.objects.storeExtra(ctx, extra)
			if err != nil {
				return err
			}
			state.Progress, err = u.objects.storeProgress(ctx, snapshot.Progress, named)
			if err != nil {
				return err
			}
		}
	}
	if contentOf(state) != contentOf(last.State) || state.Progress != last.State.Progress {
		if err := u.objects.pinState(ctx, state); err != nil {
			return err
		}
	}
	u.Inside = side{Look: look, State: state}
	return nil
}

func (u *sandboxSide) snapshot(ctx context.Context) (gitdir.Snapshot, index.Extra, error) {
	snapshot, err := wire.GitSnapshot.Call(ctx, u.config.Guest, u.privateDir())
	if err == nil && snapshot.Tree == "" {
		tree := make(limited, 0, 2*u.format().Size()+1)
		err = u.transfer.gitInside(ctx, nil, &tree, "write-tree", "--missing-ok")
		snapshot.Tree = strings.TrimSpace(string(tree))
	}
	if err != nil {
		return snapshot, nil, err
	}
	if !u.format().ValidID(snapshot.Tree) {
		return snapshot, nil, errBadAnswer
	}
	extra, err := index.ParseExtra(snapshot.Extra, u.format())
	return snapshot, extra, err
}

// limited takes as many bytes as it has capacity for.
type limited []byte

func (l *limited) Write(p []byte) (int, error) {
	if len(*l)+len(p) > cap(*l) {
		return 0, errBadAnswer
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
	return git.Distinct(ids...)
}

// move gives the private directory a state, and saved refs unless those are nil.
// Unless it is forced, it moves only what differs from u.Inside, and only if that
// is still what is there.
func (u *sandboxSide) move(ctx context.Context, to git.State, refs *gitdir.SavedRefs, forced bool, why string) error {
	last := u.Inside
	move := gitdir.Move{
		SetHead: forced || to.Commit != last.State.Commit, Head: to.Head, Commit: to.Commit, SetOperation: forced,
		SavedRefs: refs, Reason: why,
	}
	if !forced {
		move.From = &last.Look
	}
	if err := u.transfer.send(ctx, to.Commit, to.Index, to.IndexExtra, to.Progress); err != nil {
		return err
	}
	if refs != nil {
		if err := u.transfer.send(ctx, savedObjects(*refs)...); err != nil {
			return err
		}
	}
	var encoded []byte
	digest := last.Look.IndexDigest
	if forced || contentOf(to).staged != contentOf(last.State).staged {
		ix, err := u.objects.loadIndex(ctx, contentOf(to).staged)
		if err != nil {
			return err
		}
		encoded, digest = ix.Encode(), ix.Digest()
	}
	if to.Progress != "" {
		var err error
		move.Progress, err = u.objects.readFile(ctx, to.Progress, progressFile)
		if err != nil {
			return err
		}
	}
	content := bytes.NewReader(encoded)
	after, err := wire.Upload[gitdir.Look](ctx, u.config.Guest, wire.GitMove, request(u.worktree, move), content)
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

func errGitInside() error {
	return fault.New(fault.Busy, "git is running inside the sandbox, and holds a lock").
		WithHint("let that git command finish, or stop it")
}
