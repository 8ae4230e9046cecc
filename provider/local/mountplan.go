package local

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/internal/hostfs"
)

// mountPlan is what one workspace may see of the host. A level without mounts
// enforces it as a policy. Its paths exist, with no symbolic link in them.
type mountPlan struct {
	spec provider.Spec
	host caller.Environ
	// home is the user's, or "" if there is none.
	home string

	system, read, write, hide []string
	// links lead from the names that programs use to the real paths.
	links  map[string]string
	caches []cache
	// path is the part of the pinned PATH that can be seen.
	path []string
	// settings tell toolchains where they are, now that HOME does not.
	settings []string
}

func planMounts(spec provider.Spec) (*mountPlan, error) {
	p := &mountPlan{spec: spec, host: caller.Pinned(spec.HostEnv), links: map[string]string{}}
	if home, err := filepath.EvalSymlinks(p.host.Get("HOME")); err == nil && filepath.IsAbs(home) && home != "/" {
		p.home = home
	}
	p.write = []string{spec.Root, spec.Home, spec.Temp}
	for _, dir := range spec.Git {
		if !subpath.WithinAny(p.write, dir.Private) {
			p.write = append(p.write, dir.Private)
		}
	}
	for _, path := range p.write {
		if !hostfs.IsReal(path) {
			return nil, hostfs.NotReal(path)
		}
	}
	for _, path := range systemPaths() {
		if actual, ok := p.follow(path); ok && !subpath.WithinAny(p.system, actual) {
			p.system = append(p.system, actual)
		}
	}
	p.hidePaths(slices.Concat(spec.Hide, systemSecrets(), []string{spec.Dir, hostfs.StateDir(spec.Place)})...)
	// System accounts have homes such as /bin.
	if p.home != "" && !slices.Contains(p.system, p.home) && p.home != "/usr/bin" && p.home != "/usr/sbin" {
		p.hidePaths(p.home)
	}
	p.hideIn(p.home, sandbox.Credentials)
	p.findToolchains()
	for _, dir := range spec.Git {
		for _, objects := range dir.Borrowed {
			if actual, ok := p.follow(objects); ok {
				p.read = append(p.read, actual)
			}
		}
	}
	for _, alias := range spec.Aliases {
		p.follow(alias)
	}
	if err := p.share(&p.read, spec.Read); err != nil {
		return nil, err
	}
	return p, p.share(&p.write, spec.Write)
}

func (p *mountPlan) hidePaths(paths ...string) {
	for _, path := range paths {
		if _, err := os.Lstat(path); err != nil {
			continue
		}
		if actual, err := filepath.EvalSymlinks(path); err == nil && !slices.Contains(p.hide, actual) {
			p.hide = append(p.hide, actual)
		}
	}
}

func (p *mountPlan) hideIn(dir, names string) {
	for name := range strings.FieldsSeq(names) {
		if dir != "" {
			p.hidePaths(filepath.Join(dir, name))
		}
	}
}

// share adds paths that the operator has allowed. One that is absent is left out.
func (p *mountPlan) share(list *[]string, paths []string) error {
	for _, path := range paths {
		actual, ok := p.follow(path)
		if !ok || subpath.WithinAny(p.write, actual) && !slices.Contains(p.hide, actual) {
			continue
		}
		if actual == "/" || subpath.WithinAny([]string{"/proc", "/dev"}, actual) ||
			list == &p.write && subpath.Within("/sys", actual) {
			return hostfs.TooWide(path)
		}
		if p.offLimits(actual) {
			return hostfs.OffLimits(path)
		}
		p.hide = slices.DeleteFunc(p.hide, func(hidden string) bool { return hidden == actual })
		*list = append(*list, actual)
	}
	return nil
}

// offLimits reports whether a real path lies in what the spec hides. A home
// directory that is itself a checkout does not put its toolchains off limits.
func (p *mountPlan) offLimits(path string) bool {
	return subpath.Within(p.spec.Dir, path) || slices.ContainsFunc(p.spec.Hide, func(hidden string) bool {
		hidden, err := filepath.EvalSymlinks(hidden)
		return err == nil && subpath.Within(hidden, path) &&
			(!subpath.Within(hidden, p.home) || subpath.Within(path, p.home))
	})
}

// follow resolves a path and remembers the links on the way. It refuses a link
// that the sandbox could have made.
func (p *mountPlan) follow(path string) (actual string, ok bool) {
	return sandbox.Follow(path, p.writable, p.links)
}

func (p *mountPlan) writable(path string) bool {
	return subpath.WithinAny(p.write, path) || slices.ContainsFunc(p.spec.Write, func(dir string) bool {
		return dir != path && subpath.Within(dir, path)
	})
}

// visible reports whether a real path shows: the longest entry above it decides.
func (p *mountPlan) visible(path string) bool {
	return subpath.LongestAbove(slices.Concat(p.system, p.read, p.write), path) > subpath.LongestAbove(p.hide, path)
}

// policy is the plan for a level without mounts.
func (p *mountPlan) policy() sandbox.Policy {
	read, write := devices()
	for _, c := range p.caches {
		if c.readable {
			read = append(read, c.actual)
		}
	}
	return sandbox.Policy{
		Read: slices.Concat(p.system, p.read, read), Write: slices.Concat(p.write, write),
		Hide: p.hide, Guarded: guarded(p.spec.Git),
	}
}
