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

// ReadExtra reads a state's IndexExtra, which may be empty.
func (r Repo) ReadExtra(ctx context.Context, id string) (index.Extra, error) {
	if id == "" {
		return nil, nil
	}
	var encoded bytes.Buffer
	err := r.Shared().Offline().Stream(ctx, &encoded, "cat-file", "blob", id+":"+index.ExtraFile)
	if err != nil {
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

func (w Work) indexFlags(ctx context.Context) (indexFlags, error) {
	flags := indexFlags{map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}}
	extra, err := w.Worktree.Repo.ReadExtra(ctx, w.State.IndexExtra)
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
	extra, err := r.ReadExtra(ctx, state.IndexExtra)
	if err == nil {
		state.IndexExtra, err = r.writeMarks(ctx, slices.DeleteFunc(extra, func(e index.Entry) bool { return e.ID != "" }))
	}
	return state, err
}
