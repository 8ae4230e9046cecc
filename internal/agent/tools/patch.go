package tools

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/guest/edit"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/tool"
)

type patchArgs struct {
	Patch string `json:"patch" jsonschema:"The whole patch, from *** Begin Patch to *** End Patch."`
}

func newApplyPatch(s *seen) tool.Tool {
	const description = `Add, change, move and delete files in one step: all of the patch applies, or none of it. Read the existing files first.

*** Begin Patch
*** Add File: docs/new.md
+every line starts with a plus
*** Update File: src/old.py
*** Move to: src/new.py
@@ def enclosing_function():
     unchanged context, about three lines
-    a removed line
+    an added line
*** Delete File: unused.txt
*** End Patch

"Move to" and the text after @@ are optional. Put hunks in the order of the file; "*** End of File" after one ties it to the end.`
	return acting("ApplyPatch", description, func(ctx context.Context, w workspace, a patchArgs) (tool.Plan, error) {
		files, err := edit.ParsePatch(a.Patch)
		if err != nil {
			return tool.Plan{}, err
		}
		changes, requires, err := resolvePatch(ctx, w.View, files)
		if err != nil {
			return tool.Plan{}, err
		}
		summary := changes[0].Path
		if len(changes) > 1 {
			summary += fmt.Sprintf(" and %d more", len(changes)-1)
		}
		return tool.Plan{Requires: requires, Summary: summary, Run: func(ctx context.Context) (tool.Result, error) {
			done, err := w.change(ctx, s, changes)
			if err != nil {
				return tool.Result{}, err
			}
			lines := []string{"Applied the patch:"}
			for i, c := range changes {
				line := string(files[i].Action) + " " + c.Path
				if c.MoveTo != "" {
					line += ", moved to " + c.MoveTo
				}
				lines = append(lines, line+remarks(done[i]))
			}
			return tool.Result{Text: strings.Join(lines, "\n")}, nil
		}}, nil
	})
}

func resolvePatch(
	ctx context.Context, v View, files []edit.FilePatch,
) (changes []wire.Change, requires []gate.Requirement, err error) {
	var names []wire.Name
	// Once the patch has deleted or replaced a link, the name leads nowhere else.
	unlinked := map[string]bool{}
	for _, f := range files {
		name := path.Clean(f.Path)
		unlinked[name] = unlinked[name] || f.Action == edit.Delete
		names = append(names, wire.Name{Path: f.Path, KeepLink: unlinked[name]})
		if f.MoveTo != "" {
			names = append(names, wire.Name{Path: f.MoveTo, KeepLink: true})
			unlinked[path.Clean(f.MoveTo)] = true
		}
	}
	paths, err := v.resolveAll(ctx, names)
	if err != nil {
		return nil, nil, err
	}
	for _, at := range paths {
		if err := at.changeable(); err != nil {
			return nil, nil, err
		}
	}
	operations := map[edit.Action]wire.Operation{
		edit.Add: wire.OpPut, edit.Update: wire.OpPatch, edit.Delete: wire.OpRemove,
	}
	for _, f := range files {
		c := wire.Change{Operation: operations[f.Action], Path: paths[0].Path, Text: f.Content, Hunks: f.Hunks}
		requires, paths = append(requires, changeNeeds(paths[0], c)...), paths[1:]
		if f.MoveTo != "" {
			if paths[0].Path != c.Path {
				c.MoveTo = paths[0].Path
			}
			requires, paths = append(requires, paths[0].needs(gate.Write)...), paths[1:]
		}
		changes = append(changes, c)
	}
	return changes, requires, nil
}
