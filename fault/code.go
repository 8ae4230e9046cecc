package fault

// Code names a kind of failure. Codes are only ever added.
type Code string

// The codes, with what each one means for the caller.
const (
	NotFound           Code = "not_found"           // no such workspace, checkpoint, process or file
	Invalid            Code = "invalid"             // bad usage or configuration
	Exists             Code = "exists"              // the name is taken by something different
	Limit              Code = "limit"               // a stated limit, or the disk, was reached
	Ownership          Code = "ownership"           // the thing belongs to someone else
	Fenced             Code = "fenced"              // the lease has passed to another owner
	Dirty              Code = "dirty"               // there is uncommitted work in the way
	Locked             Code = "locked"              // someone else has locked the worktree
	Missing            Code = "missing"             // the recorded tree is gone
	Unowned            Code = "unowned"             // the directory is there but git does not know it
	Mismatched         Code = "mismatched"          // the tree is not on the recorded branch or head
	MainWorktree       Code = "main_worktree"       // the target is a repository's main checkout
	PathEscape         Code = "path_escape"         // a path leaves the workspace or an approved root
	Fingerprint        Code = "fingerprint"         // the repository is not the one that was recorded
	Unsaved            Code = "unsaved"             // something would be lost
	Busy               Code = "busy"                // someone else is using it; try again
	MergeConflict      Code = "merge_conflict"      // the merge is not clean
	NotReady           Code = "not_ready"           // a set-up step, service, check or validation failed
	DataSkew           Code = "data_skew"           // the data does not match the code
	Untrusted          Code = "untrusted"           // the operator has not granted what the contract asks
	Denied             Code = "denied"              // a rule, a person or a token's role said no
	ApprovalRequired   Code = "approval_required"   // a person has to decide first
	StaleRead          Code = "stale_read"          // it changed since the caller read it
	SandboxUnavailable Code = "sandbox_unavailable" // the required sandbox cannot start
	Unsupported        Code = "unsupported"         // this provider, owner or version cannot do that
	AssignmentStale    Code = "assignment_stale"    // the epoch is old or released
	AssignmentConflict Code = "assignment_conflict" // the session is bound to something else
	CleanupUnconfirmed Code = "cleanup_unconfirmed" // clean-up did not finish; repeat the call
	OutcomeUnknown     Code = "outcome_unknown"     // it may or may not have happened
	Unauthorized       Code = "unauthorized"        // the token is missing or wrong
	Damaged            Code = "damaged"             // stored content fails its checksum
	Canceled           Code = "canceled"            // the caller gave up, or its deadline passed
	Unavailable        Code = "unavailable"         // a git server cannot be reached; try again
	Internal           Code = "internal"            // anything else
)

// Exit codes of the CLI.
const (
	exitFailed   = 1
	exitUsage    = 2
	exitRefused  = 3
	exitNotReady = 4
)

// ExitCode is the CLI's exit status for the code: 1 failed, 2 bad usage or
// configuration, 3 refused with nothing changed, 4 not ready.
func (c Code) ExitCode() int {
	exit, _ := c.mapping()
	return exit
}

// Rejects reports whether a failure with the code has changed nothing.
func (c Code) Rejects() bool { return c == NotFound || c == Invalid || c.ExitCode() == exitRefused }

// HTTPStatus is the status with which the API answers the code.
func (c Code) HTTPStatus() int {
	_, status := c.mapping()
	return status
}

// mapping is the one table. Over MCP every code is a tool result with isError
// set, so that the model reads it. The statuses are literals because this
// package is imported by the guest, which has no use for net/http.
func (c Code) mapping() (exit, status int) {
	switch c {
	case NotFound:
		return exitFailed, 404
	case Invalid:
		return exitUsage, 400
	case Unauthorized:
		return exitRefused, 401
	case Ownership, MainWorktree, PathEscape, Untrusted, Denied, ApprovalRequired:
		return exitRefused, 403
	case Exists, Fenced, Dirty, Missing, Unowned, Mismatched, Fingerprint, Unsaved, Busy,
		MergeConflict, StaleRead, AssignmentStale, AssignmentConflict:
		return exitRefused, 409
	case Limit:
		return exitRefused, 422
	case Locked:
		return exitRefused, 423
	case Unsupported:
		return exitRefused, 501
	case SandboxUnavailable:
		return exitRefused, 503
	case Unavailable: // a push may have arrived all the same
		return exitFailed, 503
	case NotReady, DataSkew:
		return exitNotReady, 424
	case Canceled:
		return exitFailed, 408
	case CleanupUnconfirmed, OutcomeUnknown:
		return exitFailed, 502
	default:
		return exitFailed, 500
	}
}
