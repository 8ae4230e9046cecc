// Package sdk is what the library and the client have in common. A program that
// is written against it runs its workspaces in its own process or on a server,
// and only its opening line says which:
//
//	rt, err := sdk.From(berth.Open(ctx, berth.Options{}))
//	rt, err := sdk.From(client.New(client.Options{Server: url, Token: token}))
//
//	ws, err := rt.Create(ctx, api.CreateRequest{Dir: repo, Name: "fix"})
//	session, err := ws.OpenSession(ctx, sdk.SessionOptions{Tools: mine})
//
// [Runtime], [Workspace] and [Session] are made of small parts, such as [Files]
// and [Commands]. The types of both packages satisfy each part as they are, so
// a function can ask for only the part that it uses. The library's methods
// document what each operation does.
//
// Later versions add methods to these interfaces. To implement one, embed it.
package sdk

import (
	"context"

	"github.com/berth/berth/api"
)

// Runtime makes and finds workspaces. [From] returns one.
type Runtime interface{ RuntimeOf[Workspace] }

// Workspace is a handle on one workspace. It needs no closing.
type Workspace interface {
	WorkspaceOf[Workspace, Session]
}

// From takes what berth.Open or client.New has returned, and passes an error on.
// It is needed because their methods return each package's own types, which Go
// does not accept in place of an interface.
func From[W WorkspaceOf[W, S], S Session](rt RuntimeOf[W], err error) (Runtime, error) {
	if err != nil {
		return nil, err
	}
	return runtime[W, S]{rt}, nil
}

type runtime[W WorkspaceOf[W, S], S Session] struct{ RuntimeOf[W] }

func (r runtime[W, S]) Create(ctx context.Context, req api.CreateRequest) (Workspace, error) {
	return WorkspaceFrom[W, S](r.RuntimeOf.Create(ctx, req))
}

func (r runtime[W, S]) Adopt(ctx context.Context, req api.AdoptRequest) (Workspace, error) {
	return WorkspaceFrom[W, S](r.RuntimeOf.Adopt(ctx, req))
}

func (r runtime[W, S]) Find(ctx context.Context, dir, name string) (Workspace, error) {
	return WorkspaceFrom[W, S](r.RuntimeOf.Find(ctx, dir, name))
}

func (r runtime[W, S]) Get(ctx context.Context, id string) (Workspace, error) {
	return WorkspaceFrom[W, S](r.RuntimeOf.Get(ctx, id))
}

// WorkspaceFrom is [From] for a workspace of the library or the client.
func WorkspaceFrom[W WorkspaceOf[W, S], S Session](w W, err error) (Workspace, error) {
	if err != nil {
		return nil, err
	}
	return workspace[W, S]{w}, nil
}

type workspace[W WorkspaceOf[W, S], S Session] struct{ WorkspaceOf[W, S] }

func (w workspace[W, S]) Fork(ctx context.Context, req api.ForkRequest) (Workspace, error) {
	return WorkspaceFrom[W, S](w.WorkspaceOf.Fork(ctx, req))
}

func (w workspace[W, S]) OpenSession(ctx context.Context, opts SessionOptions) (Session, error) {
	s, err := w.WorkspaceOf.OpenSession(ctx, optionsFor[S](opts))
	if err != nil {
		return nil, err
	}
	return s, nil
}
