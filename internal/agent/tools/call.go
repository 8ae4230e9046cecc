package tools

import (
	"context"
	"io"
	"path"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/guest/search"
)

// Call is the workspace and policy of a call under way, for the built-in tools
// that live in other packages.
type Call struct{ view view }

// CallOf fails outside a call.
func CallOf(ctx context.Context) (Call, error) {
	v, err := viewOf(ctx)
	return Call{v}, err
}

// Policy is the session's.
func (c Call) Policy() gate.Policy { return c.view.policy }

// Admit fails with denied unless each requirement has been approved for the
// call, or needs no approval.
func (c Call) Admit(ctx context.Context, needs ...gate.Requirement) error {
	for _, r := range needs {
		if err := c.view.admit(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// Needs returns what it takes to read or write a name. One that is not in the
// workspace is judged as it stands, and left to the sandbox.
func (c Call) Needs(ctx context.Context, kind gate.Kind, name string) ([]gate.Requirement, error) {
	at, err := c.view.resolve(ctx, name)
	if !fault.Is(err, fault.PathEscape) {
		return at.needs(kind), err
	}
	if !path.IsAbs(name) {
		name = path.Join(c.view.root(), name)
	}
	return []gate.Requirement{{Kind: kind, Target: path.Clean(name)}}, nil
}

// ShowDiff formats a diff as the Diff tool does.
func (c Call) ShowDiff(compare func(patch io.Writer) (api.Diff, error), rest string) (string, error) {
	var patch leading
	diff, err := compare(&patch)
	return c.view.showDiff(diff, patch.String(), rest), err
}

// Listing names the first few of some paths on a line of their own, less those
// that a rule hides. It is empty when there are none.
func (c Call) Listing(title string, paths []string) string {
	var names []string
	for _, p := range paths {
		if !c.view.hides(p) {
			names = append(names, search.Name(p))
		}
	}
	return listing(title, names, 0)
}
