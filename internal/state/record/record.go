// Package record is the stored form of a workspace. What is written here by a
// released berth is read by every later one: add fields, and never change one.
package record

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/store"
)

// Workspace is a store record with its data decoded.
type Workspace struct {
	store.Record
	Details
}

// Details is what the store keeps as a record's opaque data.
type Details struct {
	// Request is what was asked for, to tell a repeat from a conflict.
	Request api.CreateRequest `json:"request"`
	Choices
	// Expires is when the time to live ends. It is zero if there is none.
	Expires time.Time `json:"expires,omitzero"`
	// Dir holds everything of the workspace on disk. Root, inside it unless
	// the workspace was adopted, is what its paths are relative to.
	Dir   Dir    `json:"dir"`
	Root  string `json:"root"`
	Repos []Repo `json:"repos"`
	// MountedAt is where the last sandbox had Root, if not at its own path.
	MountedAt string `json:"mounted_at,omitempty"`
	// Worktrees lists every worktree, each before the submodules inside it.
	Worktrees []git.Worktree `json:"units"`
	Provider  string         `json:"provider"`
	// Level is the sandbox level that was found at creation. A resume
	// demands it again.
	Level string   `json:"level,omitempty"`
	Lacks []string `json:"lacks,omitempty"`
	// Env is the creator's PATH, HOME and toolchain variables. No secrets.
	Env []string `json:"env"`
	// Contract is berth.toml as it was when it was pinned.
	Contract contract.Contract `json:"contract,omitzero"`
	// Secrets names those of the contract's that the operator has granted, and
	// Withheld is what it asks for and was refused, as of the last start or proof.
	Secrets  []string   `json:"secrets,omitempty"`
	Withheld api.Access `json:"withheld,omitzero"`
	// Allowed are the hosts that the operator has opened to this workspace.
	Allowed []string `json:"allowed,omitempty"`
	// DataInTree says that the clone hook put the data among the files, so that
	// a fork or a revival has it already.
	DataInTree bool `json:"data_in_tree,omitempty"`
	Prepared
	// Warming marks the workspace in which berth warm runs the set-up.
	Warming bool   `json:"warming,omitempty"`
	Parent  string `json:"parent,omitempty"`
	// ForkedAt is the checkpoint that the fork asked for; empty for the present.
	ForkedAt string   `json:"forked_at,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	// Obtained is when the present tree became usable.
	Obtained time.Time `json:"obtained,omitzero"`
	// Saved is the checkpoint that a removed workspace is revived from, and
	// Unmerged says that it holds work that had not landed.
	Saved    string `json:"saved,omitempty"`
	Unmerged bool   `json:"unmerged,omitempty"`
	// Conversations has the last one of each agent.
	Conversations []Conversation `json:"conversations,omitempty"`
	// LastMerge is what berth unmerge takes back.
	LastMerge Landing `json:"last_merge,omitzero"`
	// Agents is as their owner last wrote it, which may have died since.
	Agents Agents `json:"agents,omitempty"`
	// Handover is set while the sandbox runs with no owner.
	Handover *Handover `json:"handover,omitempty"`
	// Scratch marks a sandbox that berth has made for itself. It is listed
	// nowhere, logs no events, and is deleted with all that it holds.
	Scratch bool `json:"scratch,omitempty"`
	// Intent is the lifecycle operation that is under way.
	Intent Intent `json:"intent,omitzero"`
}

// Prepared is what berth has done to make the present tree usable. A new tree
// starts with none of it.
type Prepared struct {
	// Carried names the dependency directories and the first files that were
	// copied in, and Editable the virtualenvs that have an editable install.
	// Both are relative to the root.
	Carried  []string `json:"carried,omitempty"`
	Editable []string `json:"editable,omitempty"`
	// SetUp has, for each set-up step, the key for which its outputs are in the
	// tree, or "".
	SetUp []string `json:"set_up,omitempty"`
	// Started names the services that a proof has seen healthy, and that come
	// back on a resume.
	Started []string `json:"started,omitempty"`
	// Failed names the services that have failed, and have not been healthy since.
	Failed    []string       `json:"failed,omitempty"`
	Readiness *api.Readiness `json:"readiness,omitempty"`
}

// Repo is one repository of a workspace.
type Repo struct {
	api.Repo
	Git git.Repo `json:"git"`
	// Rel is the Rel of its worktree.
	Rel string `json:"rel"`
	// From is what it was asked to start from; see [Workspace.From].
	From string `json:"from,omitempty"`
	// NewBranch is true when berth made the branch, and so may delete it.
	NewBranch bool `json:"new_branch,omitempty"`
	// BranchKept is true when a removal left the branch in place.
	BranchKept bool `json:"branch_kept,omitempty"`
	// Stray is where the tree stood at its removal, if not on Branch.
	Stray git.State `json:"stray,omitzero"`
	// Absorbed is true once a sync has dropped all of the work, because the target had it.
	Absorbed bool `json:"absorbed,omitempty"`
	// Fingerprint identifies the remote and default branch, with no
	// credentials.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Merged lists the heads that berth has merged, squashes included.
	Merged []string `json:"merged,omitempty"`
	// Upstream is set if the work goes on from a pull request or a remote's branch.
	Upstream Upstream `json:"upstream,omitzero"`
	// SandboxBase keeps [Repo.OnSandboxWork] true in a fork, whose branch is new.
	SandboxBase bool `json:"sandbox_base,omitempty"`
}

// OnSandboxWork reports whether Base is from another workspace's branch, or from
// one that a removal left. Its commits were then made in a sandbox too.
func (r Repo) OnSandboxWork() bool {
	ours := func(branch string) bool { return strings.HasPrefix(branch, git.OwnBranches) }
	return r.Upstream.PR == 0 && (r.SandboxBase || ours(r.Target) || !r.NewBranch && ours(r.Branch))
}

// Upstream is where a push goes back to.
type Upstream struct {
	// Remote is the name of a remote.
	Remote string `json:"remote"`
	// Fork is the OWNER/NAME of the repository that has Branch, on the remote's
	// server, if that is not the remote itself.
	Fork string `json:"fork,omitempty"`
	// Branch is empty for a pull request whose branch could not be found.
	Branch string `json:"branch,omitempty"`
	// PR is the pull request's number, and URL its page.
	PR  int    `json:"pr,omitempty"`
	URL string `json:"url,omitempty"`
}

// Intent records an operation before its effects, so that repeating the
// command after a crash can finish it.
type Intent struct {
	Op   string `json:"op"`
	Step string `json:"step,omitempty"`
	// Like holds the worktrees that a fork or a revival is to have again.
	Like []git.Worktree `json:"like,omitempty"`
	// Keep names the repositories whose directories a removal releases
	// instead of deleting them.
	Keep []string `json:"keep,omitempty"`
	// Source and Checkpoint name the work that a new tree starts with.
	Source     string `json:"source,omitempty"`
	Checkpoint string `json:"checkpoint,omitempty"`
	// Landing is what a merge is about to do to the targets.
	Landing Landing `json:"landing,omitzero"`
}

// Dir is a workspace's directory in the state directory. It never moves.
type Dir string

// Work holds the trees.
func (d Dir) Work() string { return filepath.Join(string(d), "work") }

// Home is the sandbox's home directory.
func (d Dir) Home() string { return filepath.Join(string(d), "home") }

// Temp is the sandbox's temporary directory.
func (d Dir) Temp() string { return filepath.Join(string(d), "tmp") }

// Git holds the private git directories.
func (d Dir) Git() string { return filepath.Join(string(d), "git") }

// Host holds what berth keeps for itself. No sandbox sees it.
func (d Dir) Host() string { return filepath.Join(string(d), "host") }

// Output holds the workspace's processes and their output.
func (d Dir) Output() string { return filepath.Join(d.Host(), "output") }

// Carried is the file that says what has been carried into the trees.
func (d Dir) Carried() string { return filepath.Join(d.Host(), "carried") }

// Decode reads a stored record.
func Decode(r store.Record) (Workspace, error) {
	w := Workspace{Record: r}
	if err := json.Unmarshal(r.Data, &w.Details); err != nil {
		return Workspace{}, fault.New(fault.Damaged, "the record of %s cannot be read: %w", r.Name, err)
	}
	// Version 0.1 stored credentials. They go from the store with the next write.
	w.Artifacts = slices.Clone(w.Artifacts)
	for i, a := range w.Artifacts {
		w.Artifacts[i].URI = WithoutCredentials(a.URI)
	}
	return w, nil
}

// Encode returns the record to store.
func (w Workspace) Encode() (store.Record, error) {
	data, err := json.Marshal(w.Details)
	w.Data = data
	return w.Record, err
}

// View returns what callers see. Only a live workspace knows of a service that runs.
func (w Workspace) View() api.Workspace {
	view := api.Workspace{
		Name: w.Name, ID: w.ID, State: w.State, Path: w.Root,
		Provider: w.Provider, Sandbox: w.Level, Lacks: w.Lacks,
		Ready: w.Readiness != nil && w.Readiness.Outcome == api.OutcomeReady &&
			(w.State == api.Active || w.State == api.Stopped),
		Readiness: w.Readiness, Owned: w.Owned,
		Artifacts: append([]api.Artifact{}, w.Artifacts...), Repos: []api.Repo{},
		Secrets: w.Secrets, Withheld: w.Withheld, Carried: w.Carried, Parent: w.Parent, Notes: w.Notes,
		Agent: w.Agents.First(), Version: w.Version, Created: w.Created, Updated: w.Updated,
	}
	w.describeChoices(&view)
	if w.State != api.Closed {
		view.SSH = strings.ToLower(w.Name) + "." + w.ID + api.SSHDomain
	}
	for _, repo := range w.Repos {
		view.Repos = append(view.Repos, repo.Repo)
	}
	for _, c := range w.Conversations {
		view.Conversations = append(view.Conversations, c.Conversation)
	}
	for _, s := range w.Contract.Services {
		if w.State != api.Closed {
			view.Services = append(view.Services, api.Service{Name: s.Name, State: api.ServiceStopped, Port: s.Port})
		}
	}
	return view
}

// From is what a repository was asked to start from, or "" for its checkout's HEAD.
func (w Workspace) From(r Repo) string { return cmp.Or(r.From, w.Request.From) }

// MissingTree is the error for a tree that has been deleted behind berth's back.
func (w Workspace) MissingTree(path string) *fault.Error {
	return fault.New(fault.Missing, "the tree of %s is missing from %s", w.Name, path).
		WithHint("close the record:          berth rm --allow missing %s\nthen, for its saved work:  berth revive %s",
			w.Name, w.Name)
}
