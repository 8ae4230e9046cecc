package tools

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/tool"
)

type writeArgs struct {
	FilePath string `json:"file_path" jsonschema:"Relative to the workspace, or absolute inside it."`
	Content  string `json:"content" jsonschema:"The whole new content."`
}

func newWrite(s *seen) tool.Tool {
	const description = "Create a file, with any missing directories, or replace one that you have read. " +
		"To change part of a file, use Edit."
	return acting("Write", description, func(ctx context.Context, w workspace, a writeArgs) (tool.Plan, error) {
		change := wire.Change{Operation: wire.OpPut, Text: a.Content}
		return planOne(ctx, w, s, a.FilePath, change, func(at resolvedPath, done wire.Changed) string {
			verb := "Replaced"
			if done.Created {
				verb = "Created"
			}
			return fmt.Sprintf("%s %s (%s)%s.", verb, at, count(len(a.Content), "byte"), remarks(done))
		})
	})
}

type editArgs struct {
	FilePath   string `json:"file_path" jsonschema:"Relative to the workspace, or absolute inside it."`
	OldString  string `json:"old_string" jsonschema:"The exact text to replace, with its indentation and without line numbers."`
	NewString  string `json:"new_string" jsonschema:"What to put in its place; empty to delete it."`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"Replace every occurrence."`
}

func newEdit(s *seen) tool.Tool {
	const description = "Replace text in a file that you have read. " +
		"old_string must match exactly, white space included, and only once unless replace_all is set. " +
		"The file's line endings, encoding and mode are kept."
	return acting("Edit", description, func(ctx context.Context, w workspace, a editArgs) (tool.Plan, error) {
		change := wire.Change{Operation: wire.OpReplace, Old: a.OldString, Text: a.NewString, All: a.ReplaceAll}
		return planOne(ctx, w, s, a.FilePath, change, func(at resolvedPath, done wire.Changed) string {
			return fmt.Sprintf("Edited %s (%s)%s:\n%s",
				at, count(done.Count, "replacement"), remarks(done), done.Excerpt)
		})
	})
}

func remarks(done wire.Changed) string {
	return strings.Join(append([]string{""}, done.Notes...), "; ")
}

func planOne(
	ctx context.Context, w workspace, s *seen, name string, change wire.Change,
	report func(resolvedPath, wire.Changed) string,
) (tool.Plan, error) {
	at, err := w.resolve(ctx, name)
	if err != nil {
		return tool.Plan{}, err
	}
	change.Path = at.Path
	run := func(ctx context.Context) (tool.Result, error) {
		done, err := w.change(ctx, s, []wire.Change{change})
		if err != nil {
			return tool.Result{}, err
		}
		return tool.Result{Text: report(at, done[0])}, nil
	}
	return tool.Plan{Requires: changeNeeds(at, change), Summary: at.Path, Run: run}, at.changeable()
}

// changeNeeds counts an edit as a read too: its result and its errors quote the
// file, and a move would take the content to a name that no rule covers.
func changeNeeds(at resolvedPath, c wire.Change) []gate.Requirement {
	if c.Operation == wire.OpReplace || c.Operation == wire.OpPatch {
		return at.needs(gate.Write, gate.Read)
	}
	return at.needs(gate.Write)
}

// change is one step of the workspace. Versions are looked up and noted under
// its permit, so that parallel edits of one file each see the one before.
func (w workspace) change(ctx context.Context, s *seen, changes []wire.Change) (done []wire.Changed, err error) {
	var paths []string
	for _, c := range changes {
		paths = append(paths, c.Path)
		if c.MoveTo != "" {
			paths = append(paths, c.MoveTo)
		}
	}
	step := live.Step{Label: label(ctx), Access: permit.Request{Paths: paths}}
	err = w.live.Step(ctx, step, func(ctx context.Context) error {
		for i := range changes {
			changes[i].Seen, changes[i].SeenTo = s.version(changes[i].Path), s.version(changes[i].MoveTo)
		}
		// The guest does not stop half-way, so neither may the permit end early.
		done, err = wire.ToolChange.Call(context.WithoutCancel(ctx), w.guest, changes)
		if err != nil {
			return err
		}
		if len(done) != len(changes) {
			return io.ErrUnexpectedEOF
		}
		for i, c := range changes {
			if !c.Blind {
				s.note(cmp.Or(c.MoveTo, c.Path), done[i].Version)
			}
		}
		return nil
	})
	return done, err
}
