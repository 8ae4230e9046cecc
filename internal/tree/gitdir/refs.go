package gitdir

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Symbolic starts the value of a ref that names another.
const Symbolic = "ref: "

// Refs maps full names to object ids or to [Symbolic] values.
type Refs map[string]string

// ValidRef reports whether git check-ref-format would accept a name in refs/.
func ValidRef(name string) bool {
	if !strings.HasPrefix(name, "refs/") || len(name) > 1024 || strings.HasSuffix(name, ".") ||
		strings.Contains(name, "..") || strings.Contains(name, "@{") || strings.ContainsAny(name, " ~^:?*[\\\x7f") ||
		strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }) {
		return false
	}
	return !slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock")
	})
}

var errBadRef = errors.New("not a ref")

// head follows HEAD to its branch, if it is on one, and to its commit.
func (d *Dir) head() (branch, commit string, err error) {
	data, err := read(d.root, "HEAD")
	value := strings.TrimSpace(string(data))
	for depth := 0; err == nil && strings.HasPrefix(value, Symbolic); depth++ {
		branch = strings.TrimPrefix(value, Symbolic)
		if !ValidRef(branch) || depth == 5 {
			return "", "", errBadRef
		}
		value, err = d.ref(branch)
		if err == nil && value == "" {
			return branch, "", nil
		}
	}
	if err != nil || !d.Format.ValidID(value) {
		return "", "", errors.Join(err, errBadRef)
	}
	return branch, value, nil
}

// ref returns one ref's value, or "".
func (d *Dir) ref(name string) (string, error) {
	common := cmp.Or(d.Common, d.Path)
	d.consult(common, name)
	data, err := read(d.common, name)
	if err == nil && len(data) == 0 {
		return "", errBadRef
	}
	if !absent(err) {
		return strings.TrimSpace(string(data)), err
	}
	d.consult(common, "packed-refs")
	data, err = read(d.common, "packed-refs")
	if err != nil && !absent(err) {
		return "", err
	}
	before, _, found := bytes.Cut(data, []byte(" "+name+"\n"))
	if !found {
		return "", nil
	}
	return string(before[bytes.LastIndexByte(before, '\n')+1:]), nil
}

// ParseRefs reads lines of a value and a name, as in packed-refs.
func ParseRefs(data []byte) Refs {
	refs := Refs{}
	for line := range strings.Lines(string(data)) {
		if at := strings.LastIndexByte(line, ' '); at > 0 && line[0] != '#' {
			refs[strings.TrimSuffix(line[at+1:], "\n")] = line[:at]
		}
	}
	return refs
}

// Encode writes the lines that [ParseRefs] reads, sorted by name.
func (r Refs) Encode() (out []byte) {
	for _, name := range slices.Sorted(maps.Keys(r)) {
		out = fmt.Appendf(out, "%s %s\n", r[name], name)
	}
	return out
}

func (d *Dir) readRefs(name string) Refs {
	data, _ := read(d.root, name)
	return ParseRefs(data)
}

func (d *Dir) looseRefs(wanted func(name string) bool) Refs {
	refs := Refs{}
	d.walk("refs", func(name string) {
		if !ValidRef(name) || !wanted(name) {
			return
		}
		d.consult(d.Path, name)
		if data, err := read(d.root, name); err == nil {
			refs[name] = strings.TrimSpace(string(data))
		}
	})
	return refs
}

// isWork leaves out the refs that are not work or are followed in another
// way: copies of a remote's, an operation's, and the workspace's own branch
// while HEAD is on it.
func (d *Dir) isWork(head string) func(string) bool {
	return func(name string) bool {
		return (name != d.Branch || name != head) && !strings.HasPrefix(name, "refs/remotes/") && !ofOperation(name)
	}
}

func (d *Dir) refsStamp(head string) string {
	return digest(fmt.Append(d.looseRefs(d.isWork(head)).Encode(), head == d.Branch, d.stamp("packed-refs"),
		d.stamp(stashLog), d.stamp(mirrorBase)))
}
