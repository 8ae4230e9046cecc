package look

import (
	"cmp"
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

const defaultPage = 100

// List returns a page of workspaces.
func List(ctx context.Context, m *workspace.Manager, tenant string, req api.ListRequest) (api.WorkspaceList, error) {
	list := api.WorkspaceList{Workspaces: []api.Workspace{}}
	q := store.Query{Tenant: tenant, Cursor: req.Cursor, Limit: cmp.Or(req.Limit, defaultPage)}
	if q.Limit < 0 || q.Limit > workspace.MaxPage {
		return list, fault.New(fault.Invalid, "a page cannot have %d workspaces", req.Limit).
			WithHint("ask for 1 to %d, and follow next_cursor for more", workspace.MaxPage)
	}
	if err := narrow(ctx, m, req, &q); err != nil {
		return list, err
	}
	page, next, err := m.Records.Page(ctx, q)
	if err != nil {
		return list, err
	}
	for _, w := range page {
		list.Workspaces = append(list.Workspaces, describe(m, w))
	}
	list.NextCursor = next
	return list, nil
}

// Describe returns a workspace as callers see it.
func Describe(ctx context.Context, m *workspace.Manager, key store.Key) (api.Workspace, error) {
	w, err := m.Records.Get(ctx, key)
	if err != nil {
		return api.Workspace{}, err
	}
	return describe(m, w), nil
}

// describe adds to a record what only this process knows.
func describe(m *workspace.Manager, w record.Workspace) api.Workspace {
	view := w.View()
	if ws := m.Live(w.Key); ws != nil {
		view.Live, view.Services, view.Preparing = true, ws.Contract.Services(), ws.Contract.Preparing()
	} else if view.Agent != nil && view.Agent.State != api.AgentExited && w.Handover == nil &&
		m.Holder.CheckFree(w.Record) == nil {
		view.Agent = w.Agents.Lost().First()
	}
	view.Problem = problemOf(m, w, view)
	view.Ready = view.Ready && view.Problem == nil
	return view
}
