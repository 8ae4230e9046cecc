package httpapi

import (
	"context"
	"io"
	"iter"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// routes gives each row of the table its handler.
func (s *Server) routes() {
	unary(s, ops.CreateWorkspace, described((*berth.Runtime).Create))
	unary(s, ops.AdoptWorkspace, described((*berth.Runtime).Adopt))
	unary(s, ops.ListWorkspaces, (*berth.Runtime).List)
	unary(s, ops.WarmSpares, (*berth.Runtime).Warm)
	unary(s, ops.CollectGarbage, noRequest((*berth.Runtime).GC))
	unary(s, ops.MeasureDisk, noRequest((*berth.Runtime).DiskUsage))
	unary(s, ops.GetWorkspace, noRequest((*berth.Workspace).Info))
	unary(s, ops.VerifyWorkspace, noResult((*berth.Workspace).Verify))
	unary(s, ops.ForkWorkspace, described((*berth.Workspace).Fork))
	unary(s, ops.StopWorkspace, bare((*berth.Workspace).Stop))
	unary(s, ops.SetTTL, (*berth.Workspace).SetTTL)
	unary(s, ops.RemoveWorkspace, (*berth.Workspace).Remove)
	unary(s, ops.ReviveWorkspace, bare((*berth.Workspace).Revive))
	unary(s, ops.ForgetWorkspace, noResult((*berth.Workspace).Forget))
	unary(s, ops.AttachArtifacts, noResult(func(w *berth.Workspace, ctx context.Context, all []api.Artifact) error {
		return w.Attach(ctx, all...)
	}))

	unary(s, ops.ProveWorkspace, (*berth.Workspace).Ready)
	unary(s, ops.ValidateWorkspace, noRequest((*berth.Workspace).Validate))
	unary(s, ops.Trust, (*berth.Runtime).Trust)
	unary(s, ops.AllowInRepository, (*berth.Runtime).Allow)
	unary(s, ops.AllowInWorkspace, (*berth.Workspace).Allow)
	unary(s, ops.SetHosts, (*berth.Workspace).SetHosts)
	unary(s, ops.Doctor, (*berth.Runtime).Doctor)
	unary(s, ops.ForwardPort, (*berth.Workspace).Forward)
	unary(s, ops.GetURL, (*berth.Workspace).URL)
	unary(s, ops.ListPreviews, noRequest((*berth.Workspace).Previews))
	unary(s, ops.RevokePreviews, (*berth.Workspace).RevokePreviews)
	unary(s, ops.GetCapabilities, noRequest((*berth.Workspace).Capabilities))

	unary(s, ops.GetStatus, noRequest((*berth.Workspace).Status))
	unary(s, ops.SyncWorkspace, (*berth.Workspace).Sync)
	download(s, ops.DiffWorkspace, (*berth.Workspace).Diff)
	download(s, ops.ExportWorkspace, (*berth.Workspace).Export)
	unary(s, ops.MergeWorkspace, (*berth.Workspace).Merge)
	unary(s, ops.MergeQueue, (*berth.Runtime).MergeQueue)
	unary(s, ops.UnmergeWorkspace, (*berth.Workspace).Unmerge)
	unary(s, ops.PushWorkspace, (*berth.Workspace).Push)
	unary(s, ops.CommitWorkspace, (*berth.Workspace).Commit)
	unary(s, ops.OpenPullRequest, (*berth.Workspace).PR)

	unary(s, ops.TakeCheckpoint, (*berth.Workspace).Checkpoint)
	unary(s, ops.ListCheckpoints, (*berth.Workspace).Log)
	unary(s, ops.RestoreCheckpoint, (*berth.Workspace).Restore)
	unary(s, ops.UndoStep, noRequest((*berth.Workspace).Undo))
	stream(s, ops.ListEvents, (*berth.Runtime).Events, "after", func(e api.Event) int64 { return e.Seq })

	unary(s, ops.ListFiles, (*berth.Workspace).ListFiles)
	download(s, ops.ReadFile, (*berth.Workspace).ReadFile)
	upload(s, ops.WriteFile, (*berth.Workspace).WriteFile)
	unary(s, ops.StatFile, (*berth.Workspace).StatFile)
	upload(s, ops.WriteDir, (*berth.Workspace).WriteDir)
	unary(s, ops.MakeDir, (*berth.Workspace).MakeDir)
	unary(s, ops.MoveFile, (*berth.Workspace).MoveFile)
	unary(s, ops.RemoveFile, noResult((*berth.Workspace).RemoveFile))
	stream(s, ops.WatchFiles, (*berth.Workspace).WatchFiles, "", func(api.FileEvent) int64 { return 0 })

	socket(s, ops.Exec, (*berth.Workspace).Exec, func(req api.ExecRequest) bool { return req.Stdin })
	unary(s, ops.StartProcess, (*berth.Workspace).Start)
	unary(s, ops.MeasureLoad, noRequest((*berth.Workspace).Load))
	unary(s, ops.ListProcesses, noRequest((*berth.Workspace).Processes))
	socket(s, ops.JoinProcess, (*berth.Workspace).Join, func(api.JoinRequest) bool { return true })
	unary(s, ops.ReadProcessOutput, (*berth.Workspace).Output)
	unary(s, ops.GetProcess, (*berth.Workspace).Process)
	stream(s, ops.FollowProcess, (*berth.Workspace).Follow, "cursor", func(c api.OutputChunk) int64 { return c.Next })
	upload(s, ops.WriteProcessInput,
		func(w *berth.Workspace, ctx context.Context, req api.InputRequest, input io.Reader) (none, error) {
			return none{}, w.Input(ctx, req, input)
		})
	unary(s, ops.SignalProcess, noResult((*berth.Workspace).Signal))
	unary(s, ops.ResizeProcess, noResult((*berth.Workspace).Resize))
	unary(s, ops.KillProcess, (*berth.Workspace).Kill)

	unary(s, ops.ListTools, (*berth.Runtime).Tools)
	add(s, operation{Op: ops.Op(ops.OpenSession), kind: bothWays}, hostSession)
	unary(s, ops.CallTool, contextFirst(s.sessions.Call))
	unary(s, ops.CallTools, contextFirst(s.batch))
	unary(s, ops.RecheckEvidence, contextFirst(s.recheck))
	notices := func(w *berth.Workspace, ctx context.Context, req api.SessionNotices) iter.Seq2[api.Notice, error] {
		return s.notices(ctx, w, req)
	}
	stream(s, ops.ListNotices, notices, "after", noticeSeq)
	unary(s, ops.PublishActivity, contextFirst(s.publish))
	unary(s, ops.CloseSession, noResult(func(w *berth.Workspace, ctx context.Context, req api.SessionRequest) error {
		return s.sessions.End(ctx, w, req)
	}))
	unary(s, ops.ListApprovals, noRequest((*berth.Runtime).Approvals))
	unary(s, ops.AnswerApproval, (*berth.Runtime).Answer)

	socket(s, ops.RunAgent, (*berth.Workspace).Run, func(req api.RunRequest) bool { return req.Stdin })
	unary(s, ops.StartAgent, (*berth.Workspace).StartAgent)
	socket(s, ops.AttachAgent, (*berth.Workspace).AttachAgent, func(api.AttachRequest) bool { return true })
	unary(s, ops.SendToAgent, noResult((*berth.Workspace).SendToAgent))
	unary(s, ops.ReadAgentScreen, (*berth.Workspace).AgentScreen)
	unary(s, ops.WaitForAgent, noRequest((*berth.Workspace).WaitForAgent))
	unary(s, ops.RaceAgents, (*berth.Workspace).Race)
	unary(s, ops.GetProfile, (*berth.Runtime).Profile)
	unary(s, ops.ConfirmProfile, noResult((*berth.Runtime).ConfirmProfile))
	unary(s, ops.RevokeProfile, noResult((*berth.Runtime).RevokeProfile))

	unary(s, ops.GetIdentity, noRequest(func(_ *berth.Runtime, ctx context.Context) (api.Identity, error) {
		who := callerOf(ctx)
		return api.Identity{Name: who.Name, Tenant: who.Tenant, Role: string(who.Role)}, nil
	}))

	unary(s, ops.BindSession, (*assignment).bind)
	unary(s, ops.ReleaseSession, (*assignment).release)
	unary(s, ops.GetSessionCapabilities, noRequest((*assignment).capabilities))
	unary(s, ops.PrepareExecution, (*assignment).prepare)
	unary(s, ops.ApplyPreparation, (*berth.Execution).Apply)
	unary(s, ops.ListExecutionTools, noRequest((*berth.Execution).Tools))
	unary(s, ops.CallExecutionTool, (*berth.Execution).Call)
	stream(s, ops.ListExecutionNotices, (*berth.Execution).Notices, "after", noticeSeq)
	unary(s, ops.ListExecutionFiles, (*berth.Execution).ListFiles)
	download(s, ops.ReadExecutionFile, (*berth.Execution).ReadFile)
	upload(s, ops.WriteExecutionFile, (*berth.Execution).WriteFile)
	unary(s, ops.StatExecutionFile, (*berth.Execution).StatFile)
	upload(s, ops.WriteExecutionDir, (*berth.Execution).WriteDir)
	unary(s, ops.MakeExecutionDir, (*berth.Execution).MakeDir)
	unary(s, ops.MoveExecutionFile, (*berth.Execution).MoveFile)
	unary(s, ops.RemoveExecutionFile, noResult((*berth.Execution).RemoveFile))
	download(s, ops.ExportExecution, (*berth.Execution).Export)
}
