package gitdir

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/tarball"
)

const (
	// maxProgress bounds the archive of an operation's files. Only git am with
	// a huge mailbox comes near it.
	maxProgress = 16 << 20
	// ownBranch stands for the workspace's branch in the archive, so that
	// another workspace can go on with the operation under its own name.
	ownBranch = "\x00own branch\n"
)

// operation names what is under way, by the files that git status goes by.
func (d *Dir) operation(top listing) string {
	switch {
	case top.dir("rebase-apply") && d.stamp("rebase-apply/applying") != "":
		return "am"
	case top.dir("rebase-merge"), top.dir("rebase-apply"):
		return "rebase"
	case top.file("MERGE_HEAD"):
		return "merge"
	case top.file("REVERT_HEAD"):
		return "revert"
	case top.file("CHERRY_PICK_HEAD"):
		return "cherry-pick"
	case top.dir("sequencer"):
		if todo, _ := read(d.root, "sequencer/todo"); bytes.HasPrefix(todo, []byte("revert")) {
			return "revert"
		}
		return "cherry-pick"
	case top.file("BISECT_LOG"):
		return "bisect"
	}
	return ""
}

func ofOperation(name string) bool {
	if strings.HasPrefix(name, "refs/bisect/") || strings.HasPrefix(name, "refs/rewritten/") {
		return true
	}
	switch first, _, _ := strings.Cut(name, "/"); first {
	case "rebase-merge", "rebase-apply", "sequencer", "REBASE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD":
		return true
	default:
		return strings.HasPrefix(first, "MERGE_") || strings.HasPrefix(first, "BISECT_")
	}
}

func operationPaths(top listing) []string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(top)), func(name string) bool { return !ofOperation(name) })
	return append(names, "refs/bisect", "refs/rewritten")
}

// branchIn is how a file of an operation spells the workspace's branch.
func (d *Dir) branchIn(name string) string {
	switch name {
	case "rebase-merge/head-name", "rebase-apply/head-name":
		return d.Branch + "\n"
	case "BISECT_START":
		return strings.TrimPrefix(d.Branch, "refs/heads/") + "\n"
	}
	return ownBranch
}

// packOperation returns an archive that depends only on the files' content, or
// nothing if it would be too large.
func (d *Dir) packOperation(top listing) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	add := func(name string) {
		data, err := read(d.root, name)
		if err != nil || out.Len() > maxProgress {
			return
		}
		if string(data) == d.branchIn(name) {
			data = []byte(ownBranch)
		}
		if archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)), Mode: 0o644}) == nil {
			_, _ = archive.Write(data)
		}
	}
	for _, name := range operationPaths(top) {
		add(name)
		d.walk(name, add)
	}
	if archive.Close() != nil || out.Len() > maxProgress {
		return nil
	}
	return out.Bytes()
}

// replaceOperation ends whatever is under way, and unpacks another.
func (d *Dir) replaceOperation(packed []byte) error {
	for _, name := range append(operationPaths(d.top()), "AUTO_MERGE", "SQUASH_MSG") {
		if err := d.root.RemoveAll(name); err != nil && !absent(err) {
			return err
		}
	}
	err := tarball.Each(bytes.NewReader(packed), func(header *tar.Header, content io.Reader) error {
		if !fs.ValidPath(header.Name) || !ofOperation(header.Name) {
			return nil
		}
		data, err := io.ReadAll(io.LimitReader(content, maxProgress))
		if err != nil {
			return err
		}
		if string(data) == ownBranch {
			data = []byte(d.branchIn(header.Name))
		}
		return d.write(header.Name, data)
	})
	if err != nil {
		return err
	}
	return d.rewindRebasedBranch()
}

// rewindRebasedBranch puts a branch where its rebase found it, or the rebase
// would refuse to finish.
func (d *Dir) rewindRebasedBranch() error {
	for _, dir := range []string{"rebase-merge", "rebase-apply"} {
		name, _ := read(d.root, dir+"/head-name")
		commit, _ := read(d.root, dir+"/orig-head")
		if branch := strings.TrimSpace(string(name)); ValidRef(branch) && len(commit) > 0 {
			return d.write(branch, commit)
		}
	}
	return nil
}
