package sandbox

// Kind says what a [Mount] puts at its target.
type Kind int

// The kinds of mount. Of two with the same target, the later kind is on top.
const (
	ReadOnly Kind = iota // the host's Source
	Writable             // the host's Source
	Overlay              // the host's Source, with changes going to Layer
	Mask                 // an empty directory or file
	Link                 // a symbolic link to Source
	Text                 // a read-only file that holds Source
)

// Mount is one entry of a sandbox's file system. Its host paths contain no
// symbolic link; one that has appeared since is refused, not followed.
type Mount struct {
	Kind   Kind
	Target string
	Source string
	// Layer is the host directory that keeps an overlay's changes, and
	// Beneath is another overlay's Layer whose changes show through.
	Layer   string
	Beneath string
	// Cover means that the mount goes over an existing file: if that is absent
	// the mount is left out, and no mount point is made.
	Cover bool
	// Shared means that the source is the system's and not the user's, so
	// that root gets no more of it than anyone else.
	Shared bool
}

// RootFS is the whole file system of a sandbox, besides /dev and /proc.
type RootFS struct {
	// Stage is an empty host directory on which it is assembled.
	Stage  string
	Mounts []Mount
}

// ReadOnlyView is the directory beneath which a tree may show again, read-only, under
// its own path. What is hidden from a command has to be hidden there too.
const ReadOnlyView = "/run/berth-view"

// GoBuildCaches are where, in a workspace's directory, the local provider keeps what Go
// has compiled: over the user's cache, or else in the home. Its entries are named
// after their content, so a fork can start with a copy.
var GoBuildCaches = []string{"provider/caches/go-build/upper", "home/.cache/go-build"}

// StandIn is the user and group that root's commands run as. Without
// capabilities, uid 0 would only mislead programs: bubblewrap, Chromium and
// PostgreSQL all refuse it. Neither Debian nor systemd assigns this number.
const StandIn = 65530
