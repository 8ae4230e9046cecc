package api

// ForwardRequest asks for a port of a workspace to be reachable from the host.
type ForwardRequest struct {
	Port int `json:"port"`
	// HostPort is the port to take on the host's localhost; a free one by default.
	HostPort int `json:"host_port,omitempty"`
}

// Forward is where a workspace's port can be reached, on the machine that runs
// berth, until the workspace stops.
type Forward struct {
	Port     int    `json:"port"`
	HostPort int    `json:"host_port"`
	URL      string `json:"url"`
}

// DoctorRequest asks what a new local workspace would get.
type DoctorRequest struct {
	// Dir, if it lies in a repository, has that repository checked too.
	Dir string `json:"dir,omitempty"`
	// Sandbox demands a level, as in [CreateRequest].
	Sandbox string `json:"sandbox,omitempty"`
}

// Diagnosis is what was found by starting a real sandbox.
type Diagnosis struct {
	// Usable is false when no local workspace can be made.
	Usable bool `json:"usable"`
	// Sandbox is the level, or "" when none starts.
	Sandbox    string    `json:"sandbox"`
	Guarantees []Finding `json:"guarantees"`
	Checks     []Finding `json:"checks"`
	// Fixes are the changes to this machine that the full sandbox needs.
	Fixes []Fix `json:"fixes,omitempty"`
	// Fallback is a weaker level that would start if the operator accepted it,
	// with sandbox.fallback in config.toml.
	Fallback string `json:"fallback,omitempty"`
}

// Fix lifts one restriction of the machine. Only berth doctor --fix makes such
// changes, when it is run there; the library and the server never do.
type Fix struct {
	// Reason says what is in the way, and what lifting it allows.
	Reason   string        `json:"reason"`
	Commands []RootCommand `json:"commands"`
}

// RootCommand is a command for root to run, with its standard input.
type RootCommand struct {
	Argv  []string `json:"argv"`
	Input string   `json:"input,omitempty"`
}

// Finding is one guarantee, held or lacking, or one check.
type Finding struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	// Remedy says how to get what is lacking.
	Remedy string `json:"remedy,omitempty"`
}

// AllowRequest opens hosts to a workspace's commands, or to those of all of a
// repository's workspaces. With no Hosts it changes nothing.
type AllowRequest struct {
	// Dir is any directory in the repository. A workspace ignores it.
	Dir string `json:"dir,omitempty"`
	// Hosts are like api.example.com:443 or *.example.org.
	Hosts []string `json:"hosts,omitempty"`
	// Revoke closes them again.
	Revoke bool `json:"revoke,omitempty"`
}

// Allowed lists the hosts that have been opened by an [AllowRequest].
type Allowed struct {
	Repository []string `json:"repository"`
	// Workspace has those that only the one workspace and its forks have.
	Workspace []string `json:"workspace,omitempty"`
}
