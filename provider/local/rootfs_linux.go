package local

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/internal/hostfs"
)

// rootFS is the plan as mounts, with the directory to use as TMPDIR, and where
// the root is if it has moved. A visitor's changes to caches go to its scratch directory.
func (p *mountPlan) rootFS(state *stateDir, scratch string) (_ sandbox.RootFS, temp, mountedAt string) {
	var mounts []sandbox.Mount
	for _, path := range p.system {
		if !slices.Contains(p.write, path) {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Target: path, Source: path, Shared: true})
		}
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(p.read))) {
		if !slices.Contains(p.write, path) {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Target: path, Source: path})
		}
	}
	for _, path := range p.write {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Writable, Target: path, Source: path})
	}
	for _, c := range p.caches {
		if subpath.LongestAbove(p.write, c.actual) > subpath.LongestAbove(p.hide, c.actual) {
			continue // the operator shares the real one
		}
		layer := filepath.Join(state.path(cachesDir), c.name)
		m := sandbox.Mount{Kind: sandbox.Overlay, Target: c.actual, Source: c.actual, Layer: layer}
		if scratch != "" {
			m.Layer, m.Beneath = filepath.Join(scratch, c.name), m.Layer
		}
		mounts = append(mounts, m)
	}
	for _, path := range p.hide {
		if p.visible(filepath.Dir(path)) {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Mask, Target: path, Cover: true})
		}
	}
	for path, target := range p.links {
		if !p.visible(path) {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Link, Target: path, Source: target})
		}
	}
	for _, dir := range p.spec.Git {
		m := coverWith(filepath.Join(dir.Tree, ".git"), hostfs.GitFile(dir.Private))
		if info, err := os.Lstat(m.Target); err == nil && info.IsDir() {
			m.Kind, m.Source = sandbox.Writable, dir.Private
		}
		mounts = append(mounts, m)
	}
	if moveRoot(mounts, p.spec) {
		mountedAt = p.spec.MountAt
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Link, Target: p.spec.Root, Source: mountedAt})
	}
	mounts = append(mounts, p.accounts(cmp.Or(mountedAt, p.spec.Home))...)
	mounts = append(mounts, p.checkoutMounts(mounts)...)

	// Landlock's rules stick to inodes. Were Temp mounted above the tree, a
	// read-only command could not have the one without the other.
	temp, other := "/tmp", "/var/tmp"
	if subpath.Within(temp, p.spec.Root) || subpath.Within(temp, p.spec.Dir) {
		temp, other = other, temp
	}
	mounts = append(mounts, p.temporary(temp, p.spec.Temp, mounts)...)
	mounts = append(mounts, p.temporary(other, state.path(spareTemp), mounts)...)
	if p.visible(temp) {
		temp = p.spec.Temp
	}
	return sandbox.RootFS{Stage: state.path(stageDir), Mounts: mounts}, temp, mountedAt
}

// moveRoot puts the mount of the spec's Root at its MountAt, unless another is in the way.
func moveRoot(mounts []sandbox.Mount, spec provider.Spec) (moved bool) {
	root := slices.IndexFunc(mounts, func(m sandbox.Mount) bool { return m.Target == spec.Root })
	inTheWay := func(m sandbox.Mount) bool {
		return subpath.Within(spec.MountAt, m.Target) || subpath.Within(m.Target, spec.MountAt)
	}
	if spec.MountAt == "" || root < 0 || slices.ContainsFunc(mounts, inTheWay) {
		return false
	}
	mounts[root].Target = spec.MountAt
	return true
}

// temporary mounts a private directory on dir. The directories between dir and any
// mount beneath it are masked, so that the sandbox cannot rename or replace them.
func (p *mountPlan) temporary(dir, source string, others []sandbox.Mount) []sandbox.Mount {
	if p.visible(dir) {
		return nil
	}
	mounts := []sandbox.Mount{{Kind: sandbox.Writable, Target: dir, Source: source}}
	for _, m := range others {
		rest, beneath := strings.CutPrefix(m.Target, dir+"/")
		if !beneath {
			continue
		}
		first, _, _ := strings.Cut(rest, "/")
		top := filepath.Join(dir, first)
		at := func(m sandbox.Mount) bool { return m.Target == top }
		// What an earlier guest left there must not stand in for a mount point.
		if info, err := os.Lstat(filepath.Join(source, first)); err == nil && !info.IsDir() && !p.spec.Visitor {
			_ = os.Remove(filepath.Join(source, first))
		}
		if !slices.ContainsFunc(others, at) && !slices.ContainsFunc(mounts, at) {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Mask, Target: top})
		}
	}
	return mounts
}

// accounts name the sandbox's user.
func (p *mountPlan) accounts(home string) []sandbox.Mount {
	uid, gid := sandbox.Identity()
	name := p.user(true)
	if name == "" || strings.ContainsAny(name+home, ":\n") {
		return nil
	}
	passwd, _ := os.ReadFile("/etc/passwd")
	mounts := []sandbox.Mount{coverWith("/etc/passwd", hostfs.Passwd(string(passwd), name, uid, gid, home))}
	if gid == sandbox.StandIn {
		group, _ := os.ReadFile("/etc/group")
		mounts = append(mounts, coverWith("/etc/group", hostfs.Group(string(group), name, gid)))
	}
	return mounts
}

func coverWith(file, text string) sandbox.Mount {
	return sandbox.Mount{Kind: sandbox.Text, Target: file, Source: text, Cover: true}
}
