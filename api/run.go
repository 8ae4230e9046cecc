package api

// RunRequest asks for an agent to be run in a workspace's sandbox.
type RunRequest struct {
	ExecRequest
	// Profile is by default the one named like the program, if there is one.
	Profile string `json:"profile,omitempty"`
	// Insist runs it even while the workspace is not ready.
	Insist bool `json:"insist,omitempty"`
	// Detachable gives the agent a terminal of its own, to which the caller's is attached.
	// If the call ends first, the agent goes on.
	Detachable bool `json:"detachable,omitempty"`
	// Resume goes on with the agent's last conversation in the workspace, by its own flag
	// for that. It fails with not_found if there is none.
	Resume bool `json:"resume,omitempty"`
	// Teardown is done once the agent has ended, whatever its exit code: keep by default.
	Teardown TeardownMode `json:"teardown,omitempty"`
}

// Run is how an agent ended, and what it did.
type Run struct {
	Process
	// From and To are the checkpoints before and after it, and Diff is what
	// differs between them, apart from what came in from the target branch.
	From string `json:"from"`
	To   string `json:"to"`
	Diff Diff   `json:"diff"`
	// Teardown is what was done to the workspace afterwards: keep, if the one that
	// was asked for failed.
	Teardown TeardownMode `json:"teardown,omitempty"`
}

// ProfileRequest names a profile.
type ProfileRequest struct {
	// Name is that of the agent's program, without its directory.
	Name string `json:"name"`
}

// Profile is what an agent gets of the operator's when it runs in a sandbox.
type Profile struct {
	Name string `json:"name"`
	// Hosts are reached through the proxy, and HostPorts on the host's localhost.
	Hosts     []string `json:"hosts,omitempty"`
	HostPorts []int    `json:"host_ports,omitempty"`
	// Env has the names of the caller's variables that are passed on.
	Env []string `json:"env,omitempty"`
	// Login and Settings are files, as ~/path, that are copied into the
	// sandbox's home. Logins are deleted there when the agent ends.
	Login    []string `json:"login,omitempty"`
	Settings []string `json:"settings,omitempty"`
	// Renew takes tokens that the agent has renewed back to the login files.
	Renew bool `json:"renew,omitempty"`
	// Confirmed is true when the operator has agreed to all of this.
	Confirmed bool `json:"confirmed"`
}
