package api

// SSHDomain ends the host name of every workspace.
const SSHDomain = ".berth"

// ExecMode is how a command's Argv is read. The zero value takes it as it is.
type ExecMode string

// The modes, which are those that SSH and E2B's SDKs need.
const (
	// ExecShell gives the words, joined by spaces, to the sandbox's $SHELL, or else to bash
	// or sh. With no words, that shell reads its input. It may open a pager or an editor.
	ExecShell ExecMode = "shell"
	// ExecLogin is for an Argv that starts bash as a login shell. The directories that its
	// profiles drop from PATH are put back, and any bash on PATH will do if that one is missing.
	ExecLogin ExecMode = "login"
	// ExecBuiltin is a line of sh whose first word names a program that berth brings along.
	// Its output is not kept.
	ExecBuiltin ExecMode = "builtin"
)

// The programs of [ExecBuiltin].
const (
	BuiltinSFTP   = "sftp-server" // speaks SFTP
	BuiltinSCP    = "scp"         // the far end of scp's original protocol, with -t or -f
	BuiltinTunnel = "tunnel"      // makes the connections of port forwards; it is no step
)
