package permit

import (
	"path"
	"path/filepath"
	"strings"

	"github.com/berth/berth/fault"
)

// claim is a permit or a reservation, waiting or held.
type claim struct {
	kind   Kind
	region region
	// reserved marks a reservation, and holder names its process.
	reserved bool
	holder   string
	// decided receives nil when the claim is granted, or why it never will be.
	decided chan error
}

// excludes reports whether two claims cannot be held at once.
func (c *claim) excludes(other *claim) bool { return c.region.overlaps(other.region) }

// refuses reports whether c is a reservation that stands in the way of wanted.
func (c *claim) refuses(wanted *claim) bool {
	return c.reserved && wanted.kind != Checkpoint && (wanted.kind == Restore || c.excludes(wanted))
}

// delays reports whether wanted has to wait until c has been released.
func (c *claim) delays(wanted *claim) bool { return !c.reserved && c.excludes(wanted) }

// region is a set of paths with everything beneath them. A path maps to true,
// and each directory that merely leads to one maps to false.
type region map[string]bool

func everything() region { return region{".": true} }

// newRegion ignores case, as some file systems do. Where they do not, the
// price is that two writes take turns.
func newRegion(paths []string) (region, error) {
	r := region{}
	for _, p := range paths {
		if !filepath.IsLocal(p) {
			return nil, fault.New(fault.PathEscape, "%q is not a path inside the workspace", p).
				WithHint("give a path relative to the workspace's root")
		}
		p = strings.ToLower(path.Clean(p))
		r[p] = true
		for p != "." {
			p = path.Dir(p)
			if _, known := r[p]; known {
				break
			}
			r[p] = false
		}
	}
	return r, nil
}

func (r region) overlaps(other region) bool {
	if len(other) < len(r) {
		r, other = other, r
	}
	for p, mine := range r {
		if theirs, shared := other[p]; shared && (mine || theirs) {
			return true
		}
	}
	return false
}
