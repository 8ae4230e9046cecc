package api

// CommitRequest asks for all that is uncommitted in a workspace to be committed.
type CommitRequest struct {
	// Message is by default one that describes the change.
	Message string `json:"message,omitempty"`
	// NoVerify skips the hooks.
	NoVerify bool `json:"no_verify,omitempty"`
	// AllowMarkers commits lines that look like conflict markers.
	AllowMarkers bool `json:"allow_markers,omitempty"`
	// DryRun asks only for the message, and changes nothing.
	DryRun bool `json:"dry_run,omitempty"`
}

// Commit reports what a commit did.
type Commit struct {
	Name string `json:"name"`
	// Already is true when nothing was uncommitted.
	Already bool `json:"already,omitempty"`
	// Message is the first repository's that got a commit, as the hooks left it.
	Message string       `json:"message,omitempty"`
	Repos   []RepoCommit `json:"repos"`
}

// RepoCommit is one repository's part of a commit.
type RepoCommit struct {
	ID   string `json:"id"`
	Head string `json:"head"`
	// Subject is that of the new commit; empty if there is none.
	Subject string `json:"subject,omitempty"`
}

// PushRequest asks for a workspace's commits to be pushed.
type PushRequest struct {
	// Remote is the name of a remote. By default it is the one that the workspace
	// came from, or else the one that git push uses.
	Remote string `json:"remote,omitempty"`
	// To is the remote's branch. By default it is that of the pull request or the
	// remote branch that the workspace started from, or else the workspace's own.
	To string `json:"to,omitempty"`
	// Force replaces the remote's branch, if the workspace has had all of its commits.
	Force bool `json:"force,omitempty"`
	// NoVerify skips the pre-push hook.
	NoVerify bool `json:"no_verify,omitempty"`
}

// Push reports what a push did.
type Push struct {
	Repos []RepoPush `json:"repos"`
}

// RepoPush is one repository's part of a push.
type RepoPush struct {
	ID string `json:"id"`
	// Remote is a remote's name, or the address of a pull request's fork.
	Remote string `json:"remote"`
	Branch string `json:"branch"`
	Head   string `json:"head"`
	// Already is true when the remote's branch was at Head before.
	Already bool `json:"already,omitempty"`
}

// PRRequest asks for a workspace to be pushed, and a pull request to be opened.
type PRRequest struct {
	PushRequest
	// Title and Body come from the commits by default.
	Title string `json:"title,omitempty"`
	Body  string `json:"body,omitempty"`
	// Base is the branch to merge into; by default each repository's Target.
	Base  string `json:"base,omitempty"`
	Draft bool   `json:"draft,omitempty"`
}

// PR reports a pull request for each repository that was pushed.
type PR struct {
	Repos []RepoPR `json:"repos"`
}

// PRState says how far a pull request has come.
type PRState string

// The states of a pull request.
const (
	PROpened   PRState = "opened"   // this call opened it
	PRExisting PRState = "existing" // it was open before
	PRUnopened PRState = "unopened" // the user has to open it
)

// RepoPR is one repository's push and pull request.
type RepoPR struct {
	RepoPush
	State PRState `json:"state"`
	// URL is the pull request's or, if it is unopened, that of the page which opens
	// it. It is empty for a remote that has no web address.
	URL string `json:"url,omitempty"`
}
