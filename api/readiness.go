package api

import "time"

// Outcome is how a proof of readiness, or a validation, ended.
type Outcome string

// The outcomes.
const (
	OutcomeReady    Outcome = "ready"
	OutcomeFailed   Outcome = "failed"
	OutcomeDataSkew Outcome = "data_skew"
)

// Phase is the part of the contract that a step comes from.
type Phase string

// The phases. A proof has the first six in this order, and a validation the
// last two.
const (
	PhaseSetup     Phase = "setup"
	PhaseService   Phase = "service"
	PhaseClone     Phase = "clone"
	PhaseMigrate   Phase = "migrate"
	PhaseCheck     Phase = "check"
	PhaseSkewCheck Phase = "skew_check"
	PhaseReset     Phase = "reset"
	PhaseValidate  Phase = "validate"
)

// Party is who has to act on a failure.
type Party string

// The parties.
const (
	PartyRepository Party = "repository" // its code or its contract is at fault
	PartyOperator   Party = "operator"   // a program, a grant or a secret is missing
	PartyProvider   Party = "provider"   // the sandbox failed
)

// ReadyRequest asks for a workspace to be proven again.
type ReadyRequest struct {
	// Reload first pins the contract that the user's checkout has now. If that
	// is another, the workspace's processes are ended.
	Reload bool `json:"reload,omitempty"`
	// Fresh runs every set-up step, also one whose inputs have not changed.
	Fresh bool `json:"fresh,omitempty"`
	// Reset throws the workspace's data away: the reset hook runs, or the
	// clone hook again where there is none.
	Reset bool `json:"reset,omitempty"`
}

// Readiness is the evidence of one proof, or of one round of validation: what
// ran, on what, and how it ended.
type Readiness struct {
	Outcome Outcome `json:"outcome"`
	Steps   []Step  `json:"steps"`
	// Commit, Contract (a digest; empty without one) and Sandbox say what was
	// proven.
	Commit   string    `json:"commit"`
	Contract string    `json:"contract"`
	Sandbox  string    `json:"sandbox"`
	Time     time.Time `json:"time"`
}

// Step is one command of a proof or a validation.
type Step struct {
	Phase Phase `json:"phase"`
	// Name is that of a service, or of a step that was given one.
	Name    string `json:"name,omitempty"`
	Command string `json:"command"`
	// ExitCode is zero exactly when the step passed. It is 124 after a
	// time-out, and 125 for a failure that has no exit code of its own.
	ExitCode int `json:"exit_code"`
	// Cached is true when the command did not run, because its result was in
	// the set-up cache or in the workspace already.
	Cached bool `json:"cached"`
	// Output is the redacted tail of what the command printed.
	Output string `json:"output"`
	// Summary says in one line what was decided or what happened.
	Summary    string `json:"summary"`
	DurationMS int64  `json:"duration_ms"`
	// Party and Hint say who has to act on a failure, and how.
	Party Party  `json:"party,omitempty"`
	Hint  string `json:"hint,omitempty"`
	// Blocked are the hosts that a failed step tried in vain, and that can be allowed.
	Blocked []string `json:"blocked,omitempty"`
}

// ServiceState is how a service stands.
type ServiceState string

// The states of a service.
const (
	ServiceStopped  ServiceState = "stopped"
	ServiceStarting ServiceState = "starting" // not healthy yet, or about to be started again
	ServiceRunning  ServiceState = "running"
	ServiceFailed   ServiceState = "failed" // berth has given up until the next proof
)

// Service is a supervised process that the contract declares.
type Service struct {
	Name  string       `json:"name"`
	State ServiceState `json:"state"`
	// Port is where it listens inside the workspace.
	Port int `json:"port,omitempty"`
	// URL is its lasting URL, which also starts a stopped workspace. Where those are
	// not served, it is Address with "http://" before it.
	URL string `json:"url,omitempty"`
	// Address is the HOST:PORT on berth's machine that leads to it while it runs, for
	// any protocol.
	Address string `json:"address,omitempty"`
	// Handle names its latest process, for reading the log.
	Handle string `json:"handle,omitempty"`
}

// Access is what a contract can ask for and only the operator can grant.
type Access struct {
	// Secrets are the names of environment variables.
	Secrets []string `json:"secrets,omitempty"`
	// Hosts are reached through the proxy, and HostPorts on the host's localhost.
	Hosts     []string `json:"hosts,omitempty"`
	HostPorts []int    `json:"host_ports,omitempty"`
	// Read and Write are paths on the host.
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
}

// TrustRequest looks at, widens or withdraws the trust in a repository. With
// only Dir set, it changes nothing.
type TrustRequest struct {
	// Dir is any directory in the repository. Its checkout gives the contract.
	Dir string `json:"dir"`
	// Grant is added to what is granted. Pass the Withheld that the operator
	// was shown, so that a contract which changes meanwhile gains nothing.
	Grant Access `json:"grant,omitzero"`
	// Revoke withdraws every earlier grant, and forgets the answer on inference.
	Revoke bool `json:"revoke,omitempty"`
	// Remotes lets git in the repository's workspaces fetch from its remotes, and push
	// the workspace's own branch, with the operator's credentials, which stay on the
	// host. With Revoke, it withdraws that and nothing else.
	Remotes bool `json:"remotes,omitempty"`
	// Infer is for a checkout with no berth.toml. With propose, the result is about the
	// contract that would be inferred. Accept and decline are remembered.
	Infer Inference `json:"infer,omitempty"`
}

// SecretUse is how a workspace gets a secret.
type SecretUse struct {
	// Hosts are where its placeholder becomes the value. With none, commands get
	// the value itself.
	Hosts []string `json:"hosts,omitempty"`
	// SetupOnly is true if only set-up steps get it.
	SetupOnly bool `json:"setup_only,omitempty"`
}

// Trust is how a repository's contract stands with the operator.
type Trust struct {
	// Trusted is true when nothing is withheld.
	Trusted bool `json:"trusted"`
	// Asked is what the contract asks for, with its paths resolved.
	Asked Access `json:"asked"`
	// Granted is all that is remembered for the repository. A workspace gets
	// as much of it as its own contract asks for.
	Granted  Access `json:"granted"`
	Withheld Access `json:"withheld"`
	// Secrets says how a workspace gets each of those in Asked.
	Secrets map[string]SecretUse `json:"secrets,omitempty"`
	// Remotes is true while the consent of [TrustRequest.Remotes] stands.
	Remotes bool `json:"remotes,omitempty"`
	// Inference is the operator's answer. It is empty where there is a berth.toml, or
	// nothing to infer one from.
	Inference Inference `json:"inference,omitempty"`
	// Proposal is set if the request asked for one.
	Proposal *Proposal `json:"proposal,omitempty"`
}
