// Package api holds the requests and results that the library, the HTTP API,
// its client and the CLI's --json output share. It has no behaviour. Fields
// are only ever added, so construct values with field names.
package api

import (
	"time"

	"github.com/berth/berth/fault"
)

// State is where a workspace stands in its life.
type State string

// The states of a workspace.
const (
	Provisioning State = "provisioning" // being made; repeating the create finishes it
	Active       State = "active"       // usable
	Stopped      State = "stopped"      // hibernating; the next use resumes it
	Cleaning     State = "cleaning"     // saved and being removed
	Closed       State = "closed"       // removed; it can be revived
	Unknown      State = "unknown"      // a removal failed half-way; repeating it reconciles
)

// RepoState is where one repository of a workspace stands.
type RepoState string

// The states of a workspace's repository.
const (
	RepoActive  RepoState = "active"
	RepoRemoved RepoState = "removed"
	RepoUnknown RepoState = "unknown"
)

// Workspace describes a workspace.
type Workspace struct {
	Name  string `json:"name"`
	ID    string `json:"id"`
	State State  `json:"state"`
	// Live is true while its sandbox runs on the server that answered. An active
	// workspace that is not live has no processes; its next use wakes it.
	Live bool `json:"live,omitempty"`
	// Path is the real path of the tree, or of the directory that holds the
	// trees side by side when there are several repositories.
	Path     string `json:"path"`
	Provider string `json:"provider"`
	// Empty is true when it has no repository. Home is then its commands' home and
	// working directory: [EmptyHome], or Path in a sandbox that has no mounts.
	Empty bool   `json:"empty,omitempty"`
	Home  string `json:"home,omitempty"`
	// URL is the repository that berth fetched for it, if it was made from one.
	URL string `json:"url,omitempty"`
	// Image, Labels and Hosts are as they were chosen, and Env names the variables.
	Image  string            `json:"image,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Hosts  []string          `json:"hosts,omitempty"`
	Env    []string          `json:"env,omitempty"`
	// OnlyHosts is true when no host but those is open to it.
	OnlyHosts bool `json:"only_hosts,omitempty"`
	// Limits are those that were chosen.
	Limits Limits `json:"limits,omitzero"`
	// Expires is when its time to live ends, or ended. OnExpiry is set with it.
	Expires  time.Time `json:"expires,omitzero"`
	OnExpiry Expiry    `json:"on_expiry,omitempty"`
	// Creator is the name of the token that made it, if one did.
	Creator string `json:"creator,omitempty"`
	// Sandbox is the level that is enforced, and Lacks names the guarantees
	// that this level does not give.
	Sandbox string   `json:"sandbox"`
	Lacks   []string `json:"lacks,omitempty"`
	// Ready is true when the contract's checks passed inside the sandbox, and there is
	// no Problem.
	Ready bool `json:"ready"`
	// Problem is a fault that no proof has seen, with the way to mend it: a tree that
	// was deleted, a service that has failed since, or an operation that was interrupted.
	Problem *fault.Error `json:"problem,omitempty"`
	// Preparing is the step that a proof of readiness has reached, while one is under way
	// on the server that answered.
	Preparing *Progress `json:"preparing,omitempty"`
	// Readiness is the evidence of the last proof.
	Readiness *Readiness `json:"readiness,omitempty"`
	// Status is set only by a request that asks for it, and for a workspace that has a
	// tree. StatusError says why it could not be worked out.
	*Status
	StatusError string `json:"status_error,omitempty"`
	// Agent is the whole agent that runs in it, or that ran last. Of several, it is one
	// that waits, else one that works.
	Agent *Agent `json:"agent,omitempty"`
	// SSH is its host name for a client that has the settings from berth ssh-config.
	SSH string `json:"ssh,omitempty"`
	// Owned is false for an adopted directory, which berth never deletes.
	Owned     bool       `json:"owned"`
	Artifacts []Artifact `json:"artifacts"`
	Repos     []Repo     `json:"repos"`
	Services  []Service  `json:"services,omitempty"`
	// Ports are those that something listens on now, in order.
	Ports []Port `json:"ports,omitempty"`
	// Secrets names the variables whose values a request should bring along.
	Secrets []string `json:"secrets,omitempty"`
	// Withheld is what the contract asks for and the operator has not granted.
	Withheld Access `json:"withheld,omitzero"`
	// Carried names the ignored files and dependency directories that were
	// copied in, up to 100 of each.
	Carried []string `json:"carried,omitempty"`
	// Conversations has, for each agent, the one that [RunRequest.Resume] goes on with.
	Conversations []Conversation `json:"conversations,omitempty"`
	// Parent is the id of the workspace that this one was forked from.
	Parent string `json:"parent,omitempty"`
	// Notes are what the user should know about how it was made, such as
	// uncommitted changes that were left out.
	Notes   []string  `json:"notes,omitempty"`
	Version int64     `json:"version"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
}

// Repo is one repository's linked worktree in a workspace.
type Repo struct {
	// ID is unique in the workspace, and is the name of the tree's directory.
	ID string `json:"id"`
	// Root is the checkout that the workspace was made from, or the git
	// directory of a bare repository.
	Root   string `json:"root"`
	Path   string `json:"path"`
	Branch string `json:"branch"`
	// Base is the commit that the work started from; empty when the
	// repository had no commits.
	Base string `json:"base"`
	Head string `json:"head"`
	// Target is the branch that a merge goes into unless told otherwise.
	Target string    `json:"target,omitempty"`
	State  RepoState `json:"state"`
}

// Artifact refers to something that the work produced. It never holds content.
type Artifact struct {
	Name      string `json:"name"`
	URI       string `json:"uri"`
	MediaType string `json:"media_type,omitempty"`
}

// ListRequest asks for one page of workspaces, oldest first.
type ListRequest struct {
	// Dir limits the list to the repository that contains it.
	Dir string `json:"dir,omitempty"`
	// Empty limits it to the workspaces that have no repository, in place of Dir.
	Empty bool `json:"empty,omitempty"`
	// Labels are KEY=value entries, all of which a workspace must have.
	Labels []string `json:"labels,omitempty"`
	// States limits it to workspaces in one of these, and outranks Closed.
	States []State `json:"states,omitempty"`
	// Status asks how each one's work stands, which takes a look at its files.
	Status bool `json:"status,omitempty"`
	// Closed adds removed workspaces.
	Closed bool   `json:"closed,omitempty"`
	Cursor string `json:"cursor,omitempty"`
	// Limit is the page size: 100 by default, at most 1,000.
	Limit int `json:"limit,omitempty"`
}

// WorkspaceList is one page of workspaces.
type WorkspaceList struct {
	Workspaces []Workspace `json:"workspaces"`
	// NextCursor is empty on the last page.
	NextCursor string `json:"next_cursor"`
}
