package ops

import "github.com/berth/berth/api"

// Making and removing workspaces.
var (
	CreateWorkspace = Unary[api.CreateRequest, api.Workspace]{"createWorkspace",
		"POST", "/workspaces", Agent, changes, "Make a workspace and prove it ready"}
	AdoptWorkspace = Unary[api.AdoptRequest, api.Workspace]{"adoptWorkspace",
		"POST", "/adoptions", Operator, changes, "Take an existing worktree into care"}
	ListWorkspaces = Unary[api.ListRequest, api.WorkspaceList]{"listWorkspaces",
		"GET", "/workspaces", Reader, reads, "List a page of workspaces"}
	WarmSpares = Unary[api.WarmRequest, api.Spares]{"warmSpares",
		"POST", "/warm", Operator, changes, "Prepare trees for new workspaces to claim"}
	CollectGarbage = Unary[none, api.Collection]{"collectGarbage",
		"POST", "/gc", Operator, changes, "Finish interrupted work and free storage"}
	MeasureDisk = Unary[none, api.DiskUsage]{"measureDisk",
		"GET", "/disk", Operator, reads, "Say where the disk space has gone"}
	GetWorkspace = Unary[none, api.Workspace]{"getWorkspace",
		"GET", workspace, Reader, reads, "Describe a workspace"}
	VerifyWorkspace = Unary[api.VerifyRequest, none]{"verifyWorkspace",
		"POST", workspace + "/verify", Agent, changes, "Check a workspace against its record"}
	ForkWorkspace = Unary[api.ForkRequest, api.Workspace]{"forkWorkspace",
		"POST", workspace + "/fork", Agent, changes, "Make an independent copy"}
	StopWorkspace = Unary[none, none]{"stopWorkspace",
		"POST", workspace + "/stop", Agent, changes, "End the processes and the sandbox"}
	SetTTL = Unary[api.TTLRequest, api.Workspace]{"setTTL",
		"POST", workspace + "/ttl", Agent, changes, "Set the time to live again"}
	RemoveWorkspace = Unary[api.RemoveRequest, api.Removal]{"removeWorkspace",
		"POST", workspace + "/remove", Agent, changes, "Save the work and remove the trees"}
	ReviveWorkspace = Unary[none, none]{"reviveWorkspace",
		"POST", workspace + "/revive", Agent, changes, "Bring a removed workspace back"}
	ForgetWorkspace = Unary[api.ForgetRequest, none]{"forgetWorkspace",
		"DELETE", workspace, Operator, changes, "Delete the record and the saved work"}
	AttachArtifacts = Unary[[]api.Artifact, none]{"attachArtifacts",
		"POST", workspace + "/artifacts", Agent, changes, "Record references to what the work produced"}
)

// Readiness and the sandbox.
var (
	ProveWorkspace = Unary[api.ReadyRequest, api.Readiness]{"proveWorkspace",
		"POST", workspace + "/ready", Agent, changes, "Prove a workspace ready again"}
	ValidateWorkspace = Unary[none, api.Readiness]{"validateWorkspace",
		"POST", workspace + "/validate", Agent, changes, "Run one round of the contract's validation"}
	Trust = Unary[api.TrustRequest, api.Trust]{"trust",
		"POST", "/trust", Operator, changes, "Look at, widen or withdraw what a repository is granted"}
	AllowInRepository = Unary[api.AllowRequest, api.Allowed]{"allowInRepository",
		"POST", "/hosts", Operator, changes, "List, open or close the hosts of a repository's workspaces"}
	AllowInWorkspace = Unary[api.AllowRequest, api.Allowed]{"allowInWorkspace",
		"POST", workspace + "/hosts", Operator, changes, "List, open or close the hosts of one workspace"}
	SetHosts = Unary[api.HostsRequest, api.Workspace]{"setHosts",
		"PUT", workspace + "/hosts", Agent, changes, "Replace the hosts of one workspace, within the operator's bounds"}
	Doctor = Unary[api.DoctorRequest, api.Diagnosis]{"doctor",
		"POST", "/doctor", Operator, reads, "Try the local sandbox and report what it enforces"}
	ForwardPort = Unary[api.ForwardRequest, api.Forward]{"forwardPort",
		"POST", workspace + "/forwards", Operator, changes, "Make a port reachable on the server's localhost"}
	GetURL = Unary[api.URLRequest, api.URL]{"getURL",
		"POST", workspace + "/url", Agent, changes, "Get a lasting URL or, from a server, a new preview"}
	ListPreviews = Unary[none, api.PreviewList]{"listPreviews",
		"GET", workspace + "/previews", Reader, reads, "List the previews, without their URLs"}
	RevokePreviews = Unary[api.RevokePreviewsRequest, api.PreviewList]{"revokePreviews",
		"POST", workspace + "/previews/revoke", Agent, changes, "End one preview, or all"}
	GetCapabilities = Unary[none, api.Capabilities]{"getCapabilities",
		"GET", workspace + "/capabilities", Reader, reads, "Say what a workspace's owner can do"}
)

// Reviewing and landing. Export is not for readers: a tar or a bundle holds the
// whole repository, not only the work.
var (
	DiffWorkspace = Download[api.DiffRequest, api.Diff]{"diffWorkspace",
		"GET", workspace + "/diff", Reader, reads, "Compare two points of a workspace"}
	GetStatus = Unary[none, api.Workspace]{"getStatus",
		"GET", workspace + "/status", Reader, reads, "Describe a workspace, and how its work stands"}
	SyncWorkspace = Unary[api.SyncRequest, api.Sync]{"syncWorkspace",
		"POST", workspace + "/sync", Operator, changes, "Bring a workspace up to its target branch"}
	ExportWorkspace = Download[api.ExportRequest, api.Export]{"exportWorkspace",
		"GET", workspace + "/export", Agent, reads, "Stream the work as a patch, a bundle or a tar"}
	MergeWorkspace = Unary[api.MergeRequest, api.Merge]{"mergeWorkspace",
		"POST", workspace + "/merge", Operator, changes, "Merge all of the work"}
	MergeQueue = Unary[api.MergeQueueRequest, api.MergeQueue]{"mergeQueue",
		"POST", "/merges", Operator, changes, "Merge several workspaces in order, and skip those that fail"}
	UnmergeWorkspace = Unary[api.UnmergeRequest, api.Unmerge]{"unmergeWorkspace",
		"POST", workspace + "/unmerge", Operator, changes, "Take back the workspace's last merge"}
	PushWorkspace = Unary[api.PushRequest, api.Push]{"pushWorkspace",
		"POST", workspace + "/push", Operator, changes, "Push the workspace's branch"}
	CommitWorkspace = Unary[api.CommitRequest, api.Commit]{"commitWorkspace",
		"POST", workspace + "/commit", Operator, changes, "Commit what is uncommitted"}
	OpenPullRequest = Unary[api.PRRequest, api.PR]{"openPullRequest",
		"POST", workspace + "/pr", Operator, changes, "Push, and open a pull request"}
)

// Checkpoints and events.
var (
	TakeCheckpoint = Unary[api.CheckpointRequest, api.CheckpointResult]{"takeCheckpoint",
		"POST", workspace + "/checkpoints", Agent, changes, "Save the present"}
	ListCheckpoints = Unary[api.LogRequest, api.CheckpointList]{"listCheckpoints",
		"GET", workspace + "/checkpoints", Reader, reads, "List the timeline, oldest first"}
	RestoreCheckpoint = Unary[api.RestoreRequest, api.Restoration]{"restoreCheckpoint",
		"POST", workspace + "/restore", Agent, changes, "Go back to a checkpoint"}
	UndoStep = Unary[none, api.Restoration]{"undoStep",
		"POST", workspace + "/undo", Agent, changes, "Take back the last step"}
	ListEvents = Stream[api.EventsRequest, api.Event]{"listEvents",
		"GET", "/events", Reader, reads, "Read or follow the event log"}
)

// Files. Their content is not for readers: it includes what was carried in, such
// as .env.
var (
	ListFiles = Unary[api.FileRequest, api.FileList]{"listFiles",
		"GET", workspace + "/files", Reader, reads, "List a directory"}
	ReadFile = Download[api.FileRequest, api.File]{"readFile",
		"GET", workspace + "/file", Agent, reads, "Stream a file"}
	WriteFile = Upload[api.Upload, api.File]{"writeFile",
		"PUT", workspace + "/file", Agent, changes, "Write a file, once all of it has arrived"}
	StatFile = Unary[api.FileRequest, api.File]{"statFile",
		"GET", workspace + "/stat", Reader, reads, "Describe a path"}
	WriteDir = Upload[api.DirRequest, api.File]{"writeDir",
		"PUT", workspace + "/dir", Agent, changes, "Unpack a tar archive into a directory"}
	MakeDir = Unary[api.DirRequest, api.File]{"makeDir",
		"POST", workspace + "/dir", Agent, changes, "Make a directory"}
	MoveFile = Unary[api.MoveFileRequest, api.File]{"moveFile",
		"POST", workspace + "/move", Agent, changes, "Move a file or a directory"}
	RemoveFile = Unary[api.RemoveFileRequest, none]{"removeFile",
		"DELETE", workspace + "/file", Agent, changes, "Delete a file or a directory"}
	WatchFiles = Stream[api.WatchRequest, api.FileEvent]{"watchFiles",
		"GET", workspace + "/watch", Agent, reads, "Follow the changes in a directory"}
)

// Processes.
var (
	Exec = Socket[api.ExecRequest, api.Process]{"exec",
		"GET", workspace + "/exec", Agent, changes, "Run a command, with its streams on a WebSocket"}
	StartProcess = Unary[api.ExecRequest, api.Process]{"startProcess",
		"POST", workspace + "/processes", Agent, changes, "Start a command in the background"}
	MeasureLoad = Unary[none, api.Load]{"measureLoad",
		"GET", workspace + "/load", Reader, reads, "Measure what the processes use"}
	ListProcesses = Unary[none, api.ProcessList]{"listProcesses",
		"GET", workspace + "/processes", Reader, reads, "List processes"}
	JoinProcess = Socket[api.JoinRequest, api.Process]{"joinProcess",
		"GET", workspace + "/processes/{handle}/join", Agent, changes, "Connect to a process over a WebSocket"}
	ReadProcessOutput = Unary[api.OutputRequest, api.Output]{"readProcessOutput",
		"GET", workspace + "/processes/{handle}/output", Reader, reads, "Read a process's kept output"}
	GetProcess = Unary[api.ProcessRequest, api.Process]{"getProcess",
		"GET", workspace + "/processes/{handle}", Reader, reads, "Describe a process, or wait for it to exit"}
	FollowProcess = Stream[api.FollowRequest, api.OutputChunk]{"followProcess",
		"GET", workspace + "/processes/{handle}/stream", Reader, reads, "Follow a process's output from a cursor"}
	WriteProcessInput = Upload[api.InputRequest, none]{"writeProcessInput",
		"POST", workspace + "/processes/{handle}/input", Agent, changes, "Send input to a process, or close its input"}
	SignalProcess = Unary[api.SignalRequest, none]{"signalProcess",
		"POST", workspace + "/processes/{handle}/signal", Agent, changes, "Send a signal to a process"}
	ResizeProcess = Unary[api.ResizeRequest, none]{"resizeProcess",
		"POST", workspace + "/processes/{handle}/resize", Agent, changes, "Resize a process's terminal"}
	KillProcess = Unary[api.KillRequest, api.Process]{"killProcess",
		"POST", workspace + "/processes/{handle}/kill", Agent, changes, "Stop a process"}
)

// Tools and approvals.
var (
	ListTools = Unary[api.ToolsRequest, api.ToolList]{"listTools",
		"GET", "/tools", Reader, reads, "Describe the tools that a session has"}
	OpenSession = Socket[api.OpenSessionRequest, none]{"openSession",
		"GET", workspace + "/session", Agent, changes, "Hold a session with the caller's own tools on a WebSocket"}
	CallTool = Unary[api.SessionCall, api.ToolResult]{"callTool",
		"POST", workspace + "/sessions/{id}/calls", Agent, changes, "Call a tool, opening the session if need be"}
	ListNotices = Stream[api.SessionNotices, api.Notice]{"listNotices",
		"GET", workspace + "/sessions/{id}/notices", Agent, reads, "Read or follow the ends of background processes"}
	PublishActivity = Unary[api.SessionActivity, none]{"publishActivity",
		"POST", workspace + "/sessions/{id}/activity", Agent, changes, "Add workflow activity to the event log"}
	CallTools = Unary[api.SessionBatch, api.ToolResults]{"callTools",
		"POST", workspace + "/sessions/{id}/batches", Agent, changes, "Make the calls of one model turn"}
	RecheckEvidence = Unary[api.SessionEvidence, none]{"recheckEvidence",
		"POST", workspace + "/sessions/{id}/recheck", Agent, reads, "Check that what a tool saw still holds"}
	CloseSession = Unary[api.SessionRequest, none]{"closeSession",
		"DELETE", workspace + "/sessions/{id}", Agent, changes, "Close a session"}
	ListApprovals = Unary[none, api.ApprovalList]{"listApprovals",
		"GET", "/approvals", Reader, reads, "List the open questions and the saved rules"}
	AnswerApproval = Unary[api.AnswerRequest, api.Approval]{"answerApproval",
		"POST", "/approvals/{id}", Operator, changes, "Answer a question, or withdraw a saved rule"}
)

// Whole agents. Starting one and typing to one are the operator's, because an agent
// is handed the operator's logins and asks for the operator's consent.
var (
	RunAgent = Socket[api.RunRequest, api.Run]{"runAgent",
		"GET", workspace + "/run", Operator, changes, "Run an agent, with its streams on a WebSocket"}
	StartAgent = Unary[api.RunRequest, api.Process]{"startAgent",
		"POST", workspace + "/agent", Operator, changes, "Start an agent on a terminal of its own"}
	AttachAgent = Socket[api.AttachRequest, api.Run]{"attachAgent",
		"GET", workspace + "/agent/attach", Operator, changes, "Attach a terminal to the agent over a WebSocket"}
	SendToAgent = Unary[api.SendRequest, none]{"sendToAgent",
		"POST", workspace + "/agent/input", Operator, changes, "Type a line on the agent's terminal"}
	ReadAgentScreen = Unary[api.AgentRequest, api.Screen]{"readAgentScreen",
		"GET", workspace + "/agent/screen", Reader, reads, "Read the agent's terminal as text"}
	WaitForAgent = Unary[none, api.Agent]{"waitForAgent",
		"GET", workspace + "/agent/wait", Reader, reads, "Wait while the agent is working"}
	RaceAgents = Unary[api.RaceRequest, api.Race]{"raceAgents",
		"POST", workspace + "/race", Operator, changes, "Run an agent in several forks, and keep the best"}
	GetProfile = Unary[api.ProfileRequest, api.Profile]{"getProfile",
		"GET", "/profiles/{name}", Operator, reads, "Describe what an agent gets of the operator's"}
	ConfirmProfile = Unary[api.Profile, none]{"confirmProfile",
		"POST", "/profiles/{name}", Operator, changes, "Agree to a profile"}
	RevokeProfile = Unary[api.ProfileRequest, none]{"revokeProfile",
		"DELETE", "/profiles/{name}", Operator, changes, "Withdraw the agreement to a profile"}
)

// Sessions that a scheduler assigns, and their executions.
var (
	BindSession = Unary[api.BindRequest, api.Binding]{"bindSession",
		"PUT", session, Agent, changes, "Bind a session to a workspace, or take it over"}
	ReleaseSession = Unary[api.EndRequest, api.Binding]{"releaseSession",
		"DELETE", session, Agent, changes, "Fence an epoch and close what it opened"}
	GetSessionCapabilities = Unary[none, api.Capabilities]{"getSessionCapabilities",
		"GET", session + "/capabilities", Agent, reads, "Say what a session's owner can do"}
	PrepareExecution = Unary[api.ExecutionRequest, api.Execution]{"prepareExecution",
		"POST", session + "/execution", Agent, changes, "Make the workspace ready for this epoch's run"}
	ApplyPreparation = Unary[api.Preparation, api.Execution]{"applyPreparation",
		"POST", session + "/preparation", Agent, changes, "Add files, skills and variables, run set-up, finalize"}
	ListExecutionTools = Unary[none, api.ToolList]{"listExecutionTools",
		"GET", session + "/tools", Agent, reads, "List the agent's tools"}
	CallExecutionTool = Unary[api.ToolCall, api.ToolResult]{"callExecutionTool",
		"POST", session + "/calls", Agent, changes, "Call a tool"}
	ListExecutionNotices = Stream[api.NoticesRequest, api.Notice]{"listExecutionNotices",
		"GET", session + "/notices", Agent, reads, "Read or follow the ends of background processes"}
	ListExecutionFiles = Unary[api.FileRequest, api.FileList]{"listExecutionFiles",
		"GET", session + "/files", Agent, reads, "List a directory"}
	ReadExecutionFile = Download[api.FileRequest, api.File]{"readExecutionFile",
		"GET", session + "/file", Agent, reads, "Stream a file"}
	WriteExecutionFile = Upload[api.Upload, api.File]{"writeExecutionFile",
		"PUT", session + "/file", Agent, changes, "Write a file, once all of it has arrived"}
	StatExecutionFile = Unary[api.FileRequest, api.File]{"statExecutionFile",
		"GET", session + "/stat", Agent, reads, "Describe a path"}
	WriteExecutionDir = Upload[api.DirRequest, api.File]{"writeExecutionDir",
		"PUT", session + "/dir", Agent, changes, "Unpack a tar archive into a directory"}
	MakeExecutionDir = Unary[api.DirRequest, api.File]{"makeExecutionDir",
		"POST", session + "/dir", Agent, changes, "Make a directory"}
	MoveExecutionFile = Unary[api.MoveFileRequest, api.File]{"moveExecutionFile",
		"POST", session + "/move", Agent, changes, "Move a file or a directory"}
	RemoveExecutionFile = Unary[api.RemoveFileRequest, none]{"removeExecutionFile",
		"DELETE", session + "/file", Agent, changes, "Delete a file or a directory"}
	ExportExecution = Download[api.ExportRequest, api.Export]{"exportExecution",
		"GET", session + "/export", Agent, reads, "Stream the work as a patch, bundle or tar"}
)

// GetIdentity is the server's own: the library has no tokens.
var GetIdentity = Unary[none, api.Identity]{"getIdentity",
	"GET", "/identity", Reader, reads, "Say whose token this is, and its role"}
