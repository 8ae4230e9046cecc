package tools

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/guest/search"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/tool"
)

const (
	namesShown = 20
	filesShown = 200
	maxPatch   = 40_000
)

type checkpointArgs struct {
	Label string `json:"label,omitempty" jsonschema:"A name for it, which also keeps it from being thinned out."`
}

func newCheckpoint() tool.Tool {
	const description = "Save the workspace's files and git state, and get an id for Restore and Diff. It is quick; " +
		"take one before anything risky."
	return acting("Checkpoint", description, func(_ context.Context, w workspace, a checkpointArgs) (tool.Plan, error) {
		return tool.Plan{Summary: a.Label, Run: func(ctx context.Context) (tool.Result, error) {
			saved, err := w.live.Checkpoint(ctx, a.Label)
			text := fmt.Sprintf("Checkpoint %s holds the workspace as it is now.", saved.ID)
			if saved.Live {
				text += " Processes were running, so it may hold a file that was being written."
			}
			var skipped []string
			for _, s := range saved.Skipped {
				if !w.hides(s.Path) {
					skipped = append(skipped, fmt.Sprintf("%s (%s)", search.Name(s.Path), s.Reason))
				}
			}
			return tool.Result{Text: text + listing("Not saved, and left alone by Restore", skipped, 0)}, err
		}}, nil
	}).WithHints(api.ToolHints{Idempotent: true}).Alone()
}

type restoreArgs struct {
	ID string `json:"id" jsonschema:"A checkpoint's id or label."`
}

func newRestore() tool.Tool {
	const description = "Put the workspace's files and git state back as they were at a checkpoint, " +
		"undoing commands as well as edits. " +
		"Processes go on, unless they are writing to a file that is replaced. Services restart. " +
		"The present is saved first, so this can be undone too."
	return acting("Restore", description, func(_ context.Context, w workspace, a restoreArgs) (tool.Plan, error) {
		run := func(ctx context.Context) (tool.Result, error) {
			done, err := w.live.Restore(ctx, a.ID)
			text := fmt.Sprintf("Restored checkpoint %s. To take this back, restore %s.", done.Target.ID, done.Saved)
			if done.Already {
				text = fmt.Sprintf("The workspace was already as at checkpoint %s.", done.Target.ID)
			}
			var changed []string
			for _, f := range done.Checkpoint.Files {
				if !w.hides(f.Path) && !done.Already {
					changed = append(changed, f.Status+" "+search.Name(f.Path))
				}
			}
			text += listing("Changed", changed, done.Checkpoint.Changed-len(done.Checkpoint.Files))
			text += w.ListPaths("Left as they are, since no checkpoint holds them", done.Left)
			text += w.showEnded(done.Ended) + showOutdated(done.OutdatedSetup)
			return tool.Result{Text: text}, err
		}
		return tool.Plan{Requires: w.top().needs(gate.Write), Summary: a.ID, Run: run}, nil
	}).WithHints(api.ToolHints{Destructive: true, Idempotent: true}).Alone()
}

// ListPaths names the first few of some paths on a line of their own, less those
// that a rule hides. It is empty when there are none.
func (v View) ListPaths(title string, paths []string) string {
	var names []string
	for _, p := range paths {
		if !v.hides(p) {
			names = append(names, search.Name(p))
		}
	}
	return listing(title, names, 0)
}

func listing(title string, names []string, unlisted int) string {
	if len(names) == 0 {
		return ""
	}
	text := "\n" + title + ": " + strings.Join(names[:min(len(names), namesShown)], ", ")
	if more := unlisted + max(len(names)-namesShown, 0); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

func (v View) top() resolvedPath {
	return resolvedPath{Resolved: wire.Resolved{Path: ".", Exists: true, Dir: true}, abs: v.Root()}
}

func (v View) hides(rel string) bool { return search.Hides(v.filter(v.top()), rel) }

// Differ compares two points of a workspace, and writes the patch.
type Differ func(context.Context, api.DiffRequest, io.Writer) (api.Diff, error)

type diffArgs struct {
	From string `json:"from,omitempty" jsonschema:"A checkpoint's id or label; by default the commit that the work started from."`
	To   string `json:"to,omitempty" jsonschema:"A checkpoint's id or label; by default the present."`
}

func newDiff(differ Differ) tool.Tool {
	const description = "Show what has changed, as a unified diff: by default all of the work, whether committed, " +
		"uncommitted or untracked."
	return Viewing("Diff", description, func(_ context.Context, v View, a diffArgs) (tool.Plan, error) {
		return tool.Plan{Requires: v.top().needs(gate.Read), Run: func(ctx context.Context) (tool.Result, error) {
			var patch Patch
			diff, err := differ(ctx, api.DiffRequest{From: a.From, To: a.To}, &patch)
			return tool.Result{Text: v.ShowDiff(diff, &patch, "Read those files, or run git diff on one in Bash.")}, err
		}}, nil
	}).Alone()
}

// Patch keeps the start of a patch that is written to it.
type Patch struct{ text strings.Builder }

func (p *Patch) Write(data []byte) (int, error) {
	const most = 4 << 20
	p.text.Write(data[:min(len(data), most-p.text.Len())])
	return len(data), nil
}

// ShowDiff lists the files, and adds as many whole patches as fit. A patch is
// shown only if its header is that of a file which no rule hides. Rest
// says how to see the others.
func (v View) ShowDiff(diff api.Diff, patch *Patch, rest string) string {
	const header = "diff --git "
	filter, visible := v.filter(v.top()), map[string]bool{}
	var out strings.Builder
	for _, f := range diff.Files {
		old := cmp.Or(f.OldPath, f.Path)
		if search.Hides(filter, f.Path) || search.Hides(filter, old) {
			continue
		}
		visible["a/"+old+" b/"+f.Path] = true
		if len(visible) <= filesShown && out.Len() < maxPatch/2 {
			fmt.Fprintf(&out, "%s %s (+%d -%d)\n", f.Status, search.Name(f.Path), f.Added, f.Deleted)
		}
	}
	if listed := strings.Count(out.String(), "\n"); listed < len(visible) {
		fmt.Fprintf(&out, "and %d more\n", len(visible)-listed)
	} else if listed == 0 {
		out.WriteString("No changes.\n")
	}
	room, shown := maxPatch, map[string]bool{}
	sections := strings.TrimPrefix(strings.TrimSuffix(patch.text.String(), "\n"), header)
	for section := range strings.SplitSeq(sections, "\n"+header) {
		names, _, _ := strings.Cut(section, "\n")
		names = unquoteNames(names)
		if visible[names] && len(section) < room {
			room, shown[names] = room-len(section), true
			out.WriteString("\n" + header + section)
		}
	}
	if len(shown) < len(visible) {
		fmt.Fprintf(&out, "\n[The patches of %s did not fit. %s]", count(len(visible)-len(shown), "file"), rest)
	}
	return strings.Join(append([]string{out.String()}, v.unsearched(v.top(), wire.Found{})...), "\n")
}

// unquoteNames undoes the quoting that git gives a name with odd bytes in it.
func unquoteNames(names string) (plain string) {
	for {
		before, rest, quoted := strings.Cut(names, `"`)
		literal, err := strconv.QuotedPrefix(`"` + rest)
		if !quoted || err != nil {
			return plain + names
		}
		name, _ := strconv.Unquote(literal) // it is known to be well formed
		plain, names = plain+before+name, rest[len(literal)-1:]
	}
}
