package git

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/berth/berth/internal/tree/index"
)

// indexFlags are the paths that a State's IndexExtra marks. skipWorktree may
// hold whole directories.
type indexFlags struct {
	unmerged, intended, assumed, skipWorktree map[string]bool
}

func (r Repo) readExtra(ctx context.Context, state State) (index.Extra, error) {
	if state.IndexExtra == "" {
		return nil, nil
	}
	var encoded bytes.Buffer
	if err := r.Shared().Stream(ctx, &encoded, "cat-file", "blob", state.IndexExtra+":"+index.ExtraFile); err != nil {
		return nil, err
	}
	return index.ParseExtra(encoded.Bytes(), index.Format(r.Format))
}

// writeMarks makes an IndexExtra of entries that name no object.
func (r Repo) writeMarks(ctx context.Context, marks index.Extra) (string, error) {
	if len(marks) == 0 {
		return "", nil
	}
	blob, err := r.Shared().WithStdin(bytes.NewReader(marks.Encode())).Line(ctx, "hash-object", "-w", "--stdin")
	if err != nil {
		return "", err
	}
	return r.Shared().withList(modeFile+" blob "+blob+"\t"+index.ExtraFile).Line(ctx, "mktree", "-z")
}

func (r Repo) readIndexFlags(ctx context.Context, state State) (indexFlags, error) {
	flags := indexFlags{map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}}
	extra, err := r.readExtra(ctx, state)
	for _, e := range extra {
		name := strings.TrimSuffix(e.Path, "/")
		if e.Stage() != 0 {
			flags.unmerged[name] = true
		}
		flags.intended[name] = e.Flags&index.IntentToAdd != 0
		flags.assumed[name] = e.Flags&index.AssumeUnchanged != 0
		flags.skipWorktree[name] = e.Flags&index.SkipWorktree != 0
	}
	return flags, err
}

// Committed returns the state of a work that [Commit] returned, with an index
// that matches its commit and keeps its skip-worktree and assume-unchanged marks.
func (w Work) Committed(ctx context.Context) (State, error) {
	state, r := w.State, w.Worktree.Repo
	state.Index = w.Tree
	extra, err := r.readExtra(ctx, state)
	if err == nil {
		state.IndexExtra, err = r.writeMarks(ctx, slices.DeleteFunc(extra, func(e index.Entry) bool { return e.ID != "" }))
	}
	return state, err
}
