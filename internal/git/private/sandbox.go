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
	filters  *filterServer
	remotes  *remoteServer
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

// refresh makes s.Inside the state behind a look, once the host has and
// pins all of its objects.
func (s *sandboxSide) refresh(ctx context.Context, look gitdir.Look) error {
	if err := checkLook(look, s.format()); err != nil {
		return err
	}
	last := s.Inside
	state := last.State
	state.Head, state.Commit, state.Operation = look.Head, look.Commit, look.Operation
	state.Aside = look.Head != "" && look.Head != s.BranchRef()

	var (
		snapshot gitdir.Snapshot
		extra    index.Extra
		err      error
	)
	fresh := look.IndexDigest != last.Look.IndexDigest || look.Progress != last.Look.Progress
	if fresh {
		snapshot, extra, err = s.snapshot(ctx)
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
		named := idsIn(snapshot.Progress, s.format())
		types, err := s.transfer.receive(ctx, needed, named)
		if err != nil {
			return err
		}
		if len(s.Sources.Keyed) > 0 {
			if err := s.CheckEncrypted(ctx, state.Commit, state.Index); err != nil {
				return err
			}
		}
		if fresh {
			named = slices.DeleteFunc(named, func(id string) bool { return types[id] != "commit" })
			state.IndexExtra, err = s.objects.storeExtra(ctx, extra)
			if err != nil {
				return err
			}
			state.Progress, err = s.objects.storeProgress(ctx, snapshot.Progress, named)
			if err != nil {
				return err
			}
		}
	}
	if contentOf(state) != contentOf(last.State) || state.Progress != last.State.Progress {
		if err := s.objects.pinState(ctx, state); err != nil {
			return err
		}
	}
	s.Inside = side{Look: look, State: state}
	return nil
}

func (s *sandboxSide) snapshot(ctx context.Context) (gitdir.Snapshot, index.Extra, error) {
	snapshot, err := wire.GitSnapshot.Call(ctx, s.config.Guest, s.privateDir())
	if err == nil && snapshot.Tree == "" {
		tree := make(limited, 0, 2*s.format().Size()+1)
		err = s.transfer.gitInside(ctx, nil, &tree, "write-tree", "--missing-ok")
		snapshot.Tree = strings.TrimSpace(string(tree))
	}
	if err != nil {
		return snapshot, nil, err
	}
	if !s.format().ValidID(snapshot.Tree) {
		return snapshot, nil, errBadAnswer
	}
	extra, err := index.ParseExtra(snapshot.Extra, s.format())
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
// Unless it is forced, it moves only what differs from s.Inside, and only if that
// is still what is there.
func (s *sandboxSide) move(ctx context.Context, to git.State, refs *gitdir.SavedRefs, forced bool, why string) error {
	last := s.Inside
	move := gitdir.Move{
		SetHead: forced || to.Commit != last.State.Commit, Head: to.Head, Commit: to.Commit, SetOperation: forced,
		SavedRefs: refs, Reason: why,
	}
	if !forced {
		move.From = &last.Look
	}
	if err := s.transfer.send(ctx, to.Commit, to.Index, to.IndexExtra, to.Progress); err != nil {
		return err
	}
	if refs != nil {
		if err := s.transfer.send(ctx, savedObjects(*refs)...); err != nil {
			return err
		}
	}
	var encoded []byte
	digest := last.Look.IndexDigest
	if forced || contentOf(to).staged != contentOf(last.State).staged {
		ix, err := s.objects.loadIndex(ctx, contentOf(to).staged)
		if err != nil {
			return err
		}
		encoded, digest = ix.Encode(), ix.Digest()
	}
	if to.Progress != "" {
		var err error
		move.Progress, err = s.objects.readFile(ctx, to.Progress, progressFile)
		if err != nil {
			return err
		}
	}
	body := bytes.NewReader(encoded)
	after, err := wire.Upload[gitdir.Look](ctx, s.config.Guest, wire.GitMove, request(s.worktree, move), body)
	if err != nil {
		return err
	}
	// What was asked for, not what was seen: git may have gone on since.
	s.Inside = side{State: to, Look: gitdir.Look{
		Head: to.Head, Commit: to.Commit, IndexDigest: digest, Operation: to.Operation, Progress: after.Progress,
	}}
	if after.IndexDigest == digest {
		s.Inside.Look.IndexStamp = after.IndexStamp
	}
	return nil
}

func errGitInside() error {
	return fault.New(fault.Busy, "git is running inside the sandbox, and holds a lock").
		WithHint("let that git command finish, or stop it")
}
