package sdk

import (
	"context"
	"io"
	"iter"

	"github.com/berth/berth/api"
)

// WorkspaceOf is a workspace whose forks have the type W, and its sessions the
// type S. Both *berth.Workspace and *client.Workspace satisfy it.
type WorkspaceOf[W, S any] interface {
	Identity
	Lifecycle
	Readiness
	Commands
	Files
	History
	Review
	Landing
	Network
	Agents
	Fork(ctx context.Context, req api.ForkRequest) (W, error)
	OpenSession(ctx context.Context, opts SessionOptionsOf[S]) (S, error)
}

// Identity says which workspace it is, and how it stands.
type Identity interface {
	ID() string
	Name() string
	Path() string
	Info(ctx context.Context) (api.Workspace, error)
	Capabilities(ctx context.Context) (api.Capabilities, error)
}

// Lifecycle stops a workspace, removes it and brings it back.
type Lifecycle interface {
	Stop(ctx context.Context) error
	SetTTL(ctx context.Context, req api.TTLRequest) (api.Workspace, error)
	Remove(ctx context.Context, req api.RemoveRequest) (api.Removal, error)
	Revive(ctx context.Context) error
	Forget(ctx context.Context, req api.ForgetRequest) error
}

// Readiness checks a workspace and the work in it.
type Readiness interface {
	Verify(ctx context.Context, req api.VerifyRequest) error
	Ready(ctx context.Context, req api.ReadyRequest) (api.Readiness, error)
	Validate(ctx context.Context) (api.Readiness, error)
}

// Commands runs processes in the sandbox.
type Commands interface {
	Exec(ctx context.Context, req api.ExecRequest, streams api.Streams) (api.Process, error)
	Start(ctx context.Context, req api.ExecRequest) (api.Process, error)
	Processes(ctx context.Context) (api.ProcessList, error)
	Load(ctx context.Context) (api.Load, error)
	Output(ctx context.Context, req api.OutputRequest) (api.Output, error)
	Process(ctx context.Context, req api.ProcessRequest) (api.Process, error)
	Follow(ctx context.Context, req api.FollowRequest) iter.Seq2[api.OutputChunk, error]
	Input(ctx context.Context, req api.InputRequest, input io.Reader) error
	Signal(ctx context.Context, req api.SignalRequest) error
	Resize(ctx context.Context, req api.ResizeRequest) error
	Join(ctx context.Context, req api.JoinRequest, streams api.Streams) (api.Process, error)
	Kill(ctx context.Context, req api.KillRequest) (api.Process, error)
}

// Files reads and changes files for a program. The rules for tools do not apply.
type Files interface {
	ListFiles(ctx context.Context, req api.FileRequest) (api.FileList, error)
	StatFile(ctx context.Context, req api.FileRequest) (api.File, error)
	ReadFile(ctx context.Context, req api.FileRequest, out io.Writer) (api.File, error)
	WriteFile(ctx context.Context, req api.Upload, content io.Reader) (api.File, error)
	WriteDir(ctx context.Context, req api.DirRequest, archive io.Reader) (api.File, error)
	MakeDir(ctx context.Context, req api.DirRequest) (api.File, error)
	MoveFile(ctx context.Context, req api.MoveFileRequest) (api.File, error)
	RemoveFile(ctx context.Context, req api.RemoveFileRequest) error
	WatchFiles(ctx context.Context, req api.WatchRequest) iter.Seq2[api.FileEvent, error]
}

// History takes checkpoints and goes back to them.
type History interface {
	Checkpoint(ctx context.Context, req api.CheckpointRequest) (api.CheckpointResult, error)
	Log(ctx context.Context, req api.LogRequest) (api.CheckpointList, error)
	Restore(ctx context.Context, req api.RestoreRequest) (api.Restoration, error)
	Undo(ctx context.Context) (api.Restoration, error)
}

// Review shows the work and what it produced.
type Review interface {
	Status(ctx context.Context) (api.Workspace, error)
	Diff(ctx context.Context, req api.DiffRequest, patch io.Writer) (api.Diff, error)
	Export(ctx context.Context, req api.ExportRequest, out io.Writer) (api.Export, error)
	Attach(ctx context.Context, artifacts ...api.Artifact) error
}

// Landing takes the work to its target or to a remote.
type Landing interface {
	Sync(ctx context.Context, req api.SyncRequest) (api.Sync, error)
	Merge(ctx context.Context, req api.MergeRequest) (api.Merge, error)
	Unmerge(ctx context.Context, req api.UnmergeRequest) (api.Unmerge, error)
	Push(ctx context.Context, req api.PushRequest) (api.Push, error)
	Commit(ctx context.Context, req api.CommitRequest) (api.Commit, error)
	PR(ctx context.Context, req api.PRRequest) (api.PR, error)
}

// Network connects the sandbox with the outside.
type Network interface {
	Allow(ctx context.Context, req api.AllowRequest) (api.Allowed, error)
	SetHosts(ctx context.Context, req api.HostsRequest) (api.Workspace, error)
	Forward(ctx context.Context, req api.ForwardRequest) (api.Forward, error)
	URL(ctx context.Context, req api.URLRequest) (api.URL, error)
	Previews(ctx context.Context) (api.PreviewList, error)
	RevokePreviews(ctx context.Context, req api.RevokePreviewsRequest) (api.PreviewList, error)
}

// Agents runs whole agents in the sandbox.
type Agents interface {
	Run(ctx context.Context, req api.RunRequest, streams api.Streams) (api.Run, error)
	StartAgent(ctx context.Context, req api.RunRequest) (api.Process, error)
	AttachAgent(ctx context.Context, req api.AttachRequest, streams api.Streams) (api.Run, error)
	SendToAgent(ctx context.Context, req api.SendRequest) error
	AgentScreen(ctx context.Context, req api.AgentRequest) (api.Screen, error)
	WaitForAgent(ctx context.Context) (api.Agent, error)
	Race(ctx context.Context, req api.RaceRequest) (api.Race, error)
}
