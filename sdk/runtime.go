package sdk

import (
	"context"
	"io"
	"iter"

	"github.com/berth/berth/api"
)

// RuntimeOf is a runtime whose workspaces have the type W. Both *berth.Runtime
// and *client.Client satisfy it.
type RuntimeOf[W any] interface {
	Workspaces[W]
	Merger
	ToolLister
	Approvals
	Permissions
	EventLog
	Maintenance
	// Close ends the library's processes and saves their work. A client closes
	// its sessions, and leaves the server's workspaces running.
	io.Closer
}

// Workspaces makes and finds workspaces.
type Workspaces[W any] interface {
	Create(ctx context.Context, req api.CreateRequest) (W, error)
	Adopt(ctx context.Context, req api.AdoptRequest) (W, error)
	Find(ctx context.Context, dir, name string) (W, error)
	Get(ctx context.Context, id string) (W, error)
	List(ctx context.Context, req api.ListRequest) (api.WorkspaceList, error)
}

// Merger lands several workspaces at once.
type Merger interface {
	MergeQueue(ctx context.Context, req api.MergeQueueRequest) (api.MergeQueue, error)
}

// ToolLister describes the built-in tools without a session.
type ToolLister interface {
	Tools(ctx context.Context, req api.ToolsRequest) (api.ToolList, error)
}

// Approvals lists and answers the questions that tool calls have raised.
type Approvals interface {
	Approvals(ctx context.Context) (api.ApprovalList, error)
	Answer(ctx context.Context, req api.AnswerRequest) (api.Approval, error)
}

// Permissions are what the operator grants to repositories and to agents.
type Permissions interface {
	Trust(ctx context.Context, req api.TrustRequest) (api.Trust, error)
	Allow(ctx context.Context, req api.AllowRequest) (api.Allowed, error)
	Profile(ctx context.Context, req api.ProfileRequest) (api.Profile, error)
	ConfirmProfile(ctx context.Context, shown api.Profile) error
	RevokeProfile(ctx context.Context, req api.ProfileRequest) error
}

// EventLog reads or follows what has happened.
type EventLog interface {
	Events(ctx context.Context, req api.EventsRequest) iter.Seq2[api.Event, error]
}

// Maintenance looks after the machine that has the workspaces.
type Maintenance interface {
	Doctor(ctx context.Context, req api.DoctorRequest) (api.Diagnosis, error)
	Warm(ctx context.Context, req api.WarmRequest) (api.Spares, error)
	GC(ctx context.Context) (api.Collection, error)
	DiskUsage(ctx context.Context) (api.DiskUsage, error)
	Quota(ctx context.Context) (api.Quota, error)
}
