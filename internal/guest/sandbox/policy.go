// Package sandbox holds the kernel mechanisms that confine a workspace: mounts
// in new namespaces, Landlock and seccomp on Linux, and Seatbelt on macOS. It
// enforces what it is told; provider/local decides what a workspace may see.
package sandbox

// The sandbox levels, strongest first.
const (
	Namespaces = "namespaces"
	Landlock   = "landlock"
	Seatbelt   = "seatbelt"
	None       = "none"
)

// Container is the level of the providers that run images.
const Container = "container"

// The names by which guests are known in the process table. A container has its
// guest's files in ContainerDir.
const (
	LocalGuest     = "berth-guest"
	ContainerGuest = "berth-container-guest"
	ContainerDir   = "/.berth"
)

// Policy says what a command and its descendants may reach. Paths are absolute
// and cover what lies beneath them. Where they nest, the longest one decides.
// A path in Read or Write that does not exist grants nothing.
type Policy struct {
	Read  []string
	Write []string
	// Hide are holes in Read and Write.
	Hide []string
	// Ambient means that the calling process is already confined as far as
	// files go, so that only a broker consults Write and Hide.
	Ambient bool
	// Work lists what a narrowed command cannot change besides the root, such
	// as the private git directories.
	Work []string
	// Guarded are exceptions to Write, under Seatbelt and under a broker.
	Guarded []Guarded
	// ClosedPorts are exceptions to the localhost that Seatbelt leaves open.
	ClosedPorts []int

	network  *network
	guard    *guard
	narrowed bool
	root     string
	scope    []string
	hidden   []string
}

// Narrow returns the policy of a command that may change nothing under root
// but the given paths, which are absolute, exist, and have no symbolic link in
// them. With none it is read-only. Its home and temporary directories stay
// writable.
func (p Policy) Narrow(root string, write []string) Policy {
	p.narrowed, p.root, p.scope = true, root, write
	return p
}

// frozen lists what narrowing has made read-only.
func (p *Policy) frozen() []string {
	if !p.narrowed {
		return nil
	}
	return append([]string{p.root}, p.Work...)
}
