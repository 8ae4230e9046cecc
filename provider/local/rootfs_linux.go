package local

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/provider/internal/hostfs"
)

// rootFS is the plan as mounts, with the directory to use as TMPDIR. A
// visitor's changes to caches go to its scratch directory.
func (s *mountPlan) rootFS(p *stateDir, scratch string) (_ sandbox.RootFS, temp string) {
	var mounts []sandbox.Mount
	for _, path := range s.system {
		if !slices.Contains(s.write, path) {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Target: path, Source: path, Shared: true})
		}
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(s.read))) {
		if !slices.Contains(s.write, path) {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Target: path, Source: path})
		}
	}
	for _, path := range s.write {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Writable, Target: path, Source: path})
	}
	for _, c := range s.caches {
		if subpath.LongestAbove(s.write, c.actual) > subpath.LongestAbove(s.hide, c.actual) {
			continue // the operator shares the real one
		}
		m := sandbox.Mount{
			Kind: sandbox.Overlay, Target: c.actual, Source: c.actual, Layer: filepath.Join(p.path(cachesDir), c.name),
		}
		if scratch != "" {
			m.Layer, m.Beneath = filepath.Join(scratch, c.name), m.Layer
		}
		mounts = append(mounts, m)
	}
	for _, path := range s.hide {
		if s.visible(filepath.Dir(path)) {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Mask, Target: path, Cover: true})
		}
	}
	for path, target := range s.links {
		if !s.visible(path) {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Link, Target: path, Source: target})
		}
	}
	for _, dir := range s.spec.Git {
		m := sandbox.Mount{
			Kind: sandbox.Text, Target: filepath.Join(dir.Tree, ".git"),
			Source: hostfs.GitFile(dir.Private), Cover: true,
		}
		if info, err := os.Lstat(m.Target); err == nil && info.IsDir() {
			m.Kind, m.Source = sandbox.Writable, dir.Private
		}
		mounts = append(mounts, m)
	}
	mounts = append(mounts, s.accounts()...)

	// Landlock's rules stick to inodes. Were Temp mounted above the tree, a
	// read-only command could not have the one without the other.
	temp, other := "/tmp", "/var/tmp"
	if subpath.Within(temp, s.spec.Root) || subpath.Within(temp, s.spec.Dir) {
		temp, other = other, temp
	}
	mounts = append(mounts, s.temporary(temp, s.spec.Temp, mounts)...)
	mounts = append(mounts, s.temporary(other, p.path(spareTemp), mounts)...)
	if s.visible(temp) {
		temp = s.spec.Temp
	}
	return sandbox.RootFS{Stage: p.path(stageDir), Mounts: mounts}, temp
}

// temporary mounts a private directory on dir. The directories between dir and any
// mount beneath it are masked, so that the sandbox cannot rename or replace them.
func (s *mountPlan) temporary(dir, source string, others []sandbox.Mount) []sandbox.Mount {
	if s.visible(dir) {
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
		if info, err := os.Lstat(filepath.Join(source, first)); err == nil && !info.IsDir() && !s.spec.Visitor {
			_ = os.Remove(filepath.Join(source, first))
		}
		if !slices.ContainsFunc(others, at) && !slices.ContainsFunc(mounts, at) {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Mask, Target: top})
		}
	}
	return mounts
}

// accounts name the sandbox's user, with the private home.
func (s *mountPlan) accounts() []sandbox.Mount {
	uid, gid := sandbox.Identity()
	name := s.user(true)
	if name == "" || strings.ContainsAny(name+s.spec.Home, ":\n") {
		return nil
	}
	passwd, _ := os.ReadFile("/etc/passwd")
	entries := hostfs.Passwd(string(passwd), name, uid, gid, s.spec.Home)
	mounts := []sandbox.Mount{{Kind: sandbox.Text, Target: "/etc/passwd", Source: entries, Cover: true}}
	if gid == sandbox.StandIn {
		group, _ := os.ReadFile("/etc/group")
		entries = hostfs.Group(string(group), name, gid)
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Text, Target: "/etc/group", Source: entries, Cover: true})
	}
	return mounts
}
