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
	s := &mountPlan{spec: spec, host: caller.Pinned(spec.HostEnv), links: map[string]string{}}
	if home, err := filepath.EvalSymlinks(s.host.Get("HOME")); err == nil && filepath.IsAbs(home) && home != "/" {
		s.home = home
	}
	s.write = []string{spec.Root, spec.Home, spec.Temp}
	for _, dir := range spec.Git {
		if !subpath.WithinAny(s.write, dir.Private) {
			s.write = append(s.write, dir.Private)
		}
	}
	for _, path := range s.write {
		if !hostfs.IsReal(path) {
			return nil, hostfs.NotReal(path)
		}
	}
	for _, path := range systemPaths() {
		if actual, ok := s.follow(path); ok && !subpath.WithinAny(s.system, actual) {
			s.system = append(s.system, actual)
		}
	}
	s.hidePaths(slices.Concat(spec.Hide, systemSecrets(), []string{spec.Dir, hostfs.StateDir(spec.Place)})...)
	// System accounts have homes such as /bin.
	if s.home != "" && !slices.Contains(s.system, s.home) && s.home != "/usr/bin" && s.home != "/usr/sbin" {
		s.hidePaths(s.home)
	}
	s.hideIn(s.home, sandbox.Credentials)
	s.findToolchains()
	for _, dir := range spec.Git {
		for _, objects := range dir.Borrowed {
			if actual, ok := s.follow(objects); ok {
				s.read = append(s.read, actual)
			}
		}
	}
	for _, alias := range spec.Aliases {
		s.follow(alias)
	}
	if err := s.share(&s.read, spec.Read); err != nil {
		return nil, err
	}
	return s, s.share(&s.write, spec.Write)
}

func (s *mountPlan) hidePaths(paths ...string) {
	for _, path := range paths {
		if _, err := os.Lstat(path); err != nil {
			continue
		}
		if actual, err := filepath.EvalSymlinks(path); err == nil && !slices.Contains(s.hide, actual) {
			s.hide = append(s.hide, actual)
		}
	}
}

func (s *mountPlan) hideIn(dir, names string) {
	for name := range strings.FieldsSeq(names) {
		if dir != "" {
			s.hidePaths(filepath.Join(dir, name))
		}
	}
}

// share adds paths that the operator has allowed. One that is absent is left out.
func (s *mountPlan) share(list *[]string, paths []string) error {
	for _, path := range paths {
		actual, ok := s.follow(path)
		if !ok || subpath.WithinAny(s.write, actual) && !slices.Contains(s.hide, actual) {
			continue
		}
		if actual == "/" || subpath.WithinAny([]string{"/proc", "/dev"}, actual) ||
			list == &s.write && subpath.Within("/sys", actual) {
			return hostfs.TooWide(path)
		}
		if s.offLimits(actual) {
			return hostfs.OffLimits(path)
		}
		s.hide = slices.DeleteFunc(s.hide, func(hidden string) bool { return hidden == actual })
		*list = append(*list, actual)
	}
	return nil
}

// offLimits reports whether a real path lies in what the spec hides. A home
// directory that is itself a checkout does not put its toolchains off limits.
func (s *mountPlan) offLimits(path string) bool {
	return subpath.Within(s.spec.Dir, path) || slices.ContainsFunc(s.spec.Hide, func(hidden string) bool {
		hidden, err := filepath.EvalSymlinks(hidden)
		return err == nil && subpath.Within(hidden, path) &&
			(!subpath.Within(hidden, s.home) || subpath.Within(path, s.home))
	})
}

// follow resolves a path and remembers the links on the way. It refuses a link
// that the sandbox could have made.
func (s *mountPlan) follow(path string) (actual string, ok bool) {
	return sandbox.Follow(path, s.writable, s.links)
}

func (s *mountPlan) writable(path string) bool {
	return subpath.WithinAny(s.write, path) || slices.ContainsFunc(s.spec.Write, func(dir string) bool {
		return dir != path && subpath.Within(dir, path)
	})
}

// visible reports whether a real path shows: the longest entry above it decides.
func (s *mountPlan) visible(path string) bool {
	return subpath.LongestAbove(slices.Concat(s.system, s.read, s.write), path) > subpath.LongestAbove(s.hide, path)
}

// policy is the plan for a level without mounts.
func (s *mountPlan) policy() sandbox.Policy {
	read, write := devices()
	for _, c := range s.caches {
		if c.readable {
			read = append(read, c.actual)
		}
	}
	return sandbox.Policy{
		Read: slices.Concat(s.system, s.read, read), Write: slices.Concat(s.write, write),
		Hide: s.hide, Guarded: guarded(s.spec.Git),
	}
}
