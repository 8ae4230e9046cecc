package tools

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/guest/search"
	"github.com/berth/berth/internal/workspace/news"
	"github.com/berth/berth/tool"
)

// Changes returns middleware that tells of what an undo, a restore or a sync has
// changed under the session, as [Notices] does.
func Changes(next func(context.Context) []news.Change) tool.Middleware {
	return viewNotices(func(ctx context.Context, v View) string { return v.ShowChanges(next(ctx)) })
}

// viewNotices is [Notices] for news that names files, which the rules may hide.
func viewNotices(show func(context.Context, View) string) tool.Middleware {
	return func(next tool.Handler) tool.Handler {
		return func(ctx context.Context, call tool.Call) tool.Result {
			v, err := ViewOf(ctx)
			if err != nil {
				return next(ctx, call)
			}
			return Notices(func() string { return show(ctx, v) })(next)(ctx, call)
		}
	}
}

// ShowChanges has a paragraph for each change. It needs only the view's policy.
func (v View) ShowChanges(changes []news.Change) (text string) {
	const room = 1000
	for _, c := range changes {
		var files []string
		for _, path := range slices.DeleteFunc(slices.Clone(c.Files), v.hides) {
			files = append(files, search.Name(path))
		}
		details := listing("Changed", files, c.More) + v.ListPaths("Conflicts to resolve", c.Conflicts)
		details = clip.Head(details, room) + clip.Head(v.showEnded(c.Ended)+showOutdated(c.OutdatedSetup), room)
		if c.Git {
			details += "\nGit's HEAD, index or refs changed too."
		}
		text += fmt.Sprintf("\n[berth: %s%s\nRead a file again before you rely on what it held.]",
			showCause(c), details)
	}
	return text
}

func showCause(c news.Change) string {
	label := clip.Head(explain.FirstLine(c.Label), 100)
	switch c.Cause {
	case news.Undo:
		return fmt.Sprintf("Step %s (%q) was undone from outside this conversation. Do not redo it unless asked.",
			c.Checkpoint, label)
	case news.Restore:
		return fmt.Sprintf("The workspace was put back to checkpoint %s (%q) from outside this conversation.",
			c.Checkpoint, label)
	case news.Sync:
		return "The workspace took in the new commits of its target branch. Your work is kept on top of them."
	}
	return "Earlier undos, restores or syncs may have changed any file."
}

func (v View) showEnded(ended []api.EndedWriter) string {
	var names []string
	for _, e := range ended {
		name := fmt.Sprintf("%s (of %s)", search.Name(e.Program), e.Handle)
		if !v.hides(e.File) {
			name += " on " + search.Name(e.File)
		}
		names = append(names, name)
	}
	return listing("Killed for having a replaced file open for writing", names, 0)
}

func showOutdated(commands []string) string {
	if len(commands) == 0 {
		return ""
	}
	var lines []string
	for _, command := range commands {
		lines = append(lines, explain.FirstLine(command))
	}
	return "\nThe installed dependencies are still those of before. To match them to the files, run: " +
		strings.Join(lines, "; ")
}
