package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/provider"
	shared "github.com/berth/berth/provider/internal/container"
	"github.com/berth/berth/provider/internal/hostfs"
)

// mountPlan is the host's paths that a container has. The engine follows links in a
// mount's source with root's rights, so no source may lie where a sandbox could
// have put one.
type mountPlan struct {
	spec provider.Spec
	// writable are real paths.
	writable []string
	mounts   map[string]mount.Mount
}

func mountsOf(spec provider.Spec) ([]mount.Mount, error) {
	p := &mountPlan{spec: spec, mounts: map[string]mount.Mount{}}
	own := []string{spec.Root, spec.Home, spec.Temp}
	for _, dir := range spec.Git {
		own = append(own, dir.Private)
	}
	for _, path := range slices.Sorted(slices.Values(own)) {
		if subpath.WithinAny(p.writable, path) {
			continue
		}
		if !hostfs.IsReal(path) {
			return nil, hostfs.NotReal(path)
		}
		p.writable = append(p.writable, path)
		if path == spec.Root {
			p.bind(path, cmp.Or(spec.MountAt, path), false)
		} else {
			p.bind(path, path, false)
		}
	}
	for _, path := range slices.Sorted(slices.Values(spec.Write)) {
		if err := p.share(path, false); err != nil {
			return nil, err
		}
	}
	for _, path := range spec.Read {
		if err := p.share(path, true); err != nil {
			return nil, err
		}
	}
	for _, dir := range spec.Git {
		if err := p.git(dir); err != nil {
			return nil, err
		}
	}
	byTarget := func(a, b mount.Mount) int { return cmp.Compare(a.Target, b.Target) }
	return slices.SortedFunc(maps.Values(p.mounts), byTarget), nil
}

func (p *mountPlan) bind(source, target string, readOnly bool) {
	p.mounts[target] = mount.Mount{
		Type: mount.TypeBind, Source: source, Target: target, ReadOnly: readOnly,
		// Before Docker 25, what is mounted beneath a read-only source is writable.
		BindOptions: &mount.BindOptions{NonRecursive: readOnly},
	}
}

// follow fails for a path that is absent, or that the sandbox can change.
func (p *mountPlan) follow(path string) (actual string, ok bool) {
	changeable := func(path string) bool { return subpath.WithinAny(p.writable, path) }
	actual, ok = sandbox.Follow(path, changeable, map[string]string{})
	return actual, ok && !changeable(actual)
}

// git redirects a tree's .git to its private directory, and mounts the host's objects.
func (p *mountPlan) git(dir provider.GitDir) error {
	for _, objects := range dir.Borrowed {
		if actual, ok := p.follow(objects); ok {
			p.bind(actual, filepath.Clean(objects), true)
		}
	}
	// The engine would make a missing mount point, in the user's tree.
	dotGit := filepath.Join(dir.Tree, ".git")
	info, err := os.Lstat(dotGit)
	switch {
	case err != nil || !hostfs.IsReal(dotGit):
		return nil
	case info.IsDir() && hostfs.IsReal(dir.Private):
		p.bind(dir.Private, dotGit, false)
		return nil
	case !info.Mode().IsRegular():
		return fault.New(fault.Invalid, "%s is neither a file nor a directory", dotGit).WithHint("delete it")
	}
	cover := filepath.Join(hostfs.StateDir(p.spec.Place), "git", shared.Hash(dotGit))
	p.bind(cover, dotGit, true)
	return replace(cover, 0o644, strings.NewReader(hostfs.GitFile(dir.Private)))
}

// share shows a path that the operator has allowed, less what must stay hidden.
func (p *mountPlan) share(path string, readOnly bool) error {
	actual, ok := p.follow(path)
	if !ok {
		return nil
	}
	if actual == "/" || subpath.WithinAny([]string{"/proc", "/dev", "/sys"}, actual) {
		return hostfs.TooWide(path)
	}
	hidden := append(realPaths(p.spec.Hide...), realPaths(p.spec.Dir)...)
	if subpath.WithinAny(hidden, actual) {
		return hostfs.OffLimits(path)
	}
	p.bind(actual, filepath.Clean(path), readOnly)
	if !readOnly {
		p.writable = append(p.writable, actual)
	}
	home := caller.Environ(p.spec.HostEnv).Get("HOME")
	for name := range strings.FieldsSeq(sandbox.Credentials) {
		hidden = append(hidden, realPaths(filepath.Join(home, name))...)
	}
	var masked []string
	for _, secret := range slices.Sorted(slices.Values(hidden)) {
		rest, beneath := strings.CutPrefix(secret, actual+"/")
		target := filepath.Join(path, rest)
		if _, shown := p.mounts[target]; !beneath || shown || subpath.WithinAny(masked, secret) {
			continue
		}
		masked = append(masked, secret)
		if info, err := os.Stat(secret); err == nil && info.IsDir() {
			p.mounts[target] = mount.Mount{
				Type: mount.TypeTmpfs, Target: target, TmpfsOptions: &mount.TmpfsOptions{SizeBytes: 1 << 20},
			}
		} else {
			p.bind(os.DevNull, target, true)
		}
	}
	return nil
}

// realPaths resolves those that exist.
func realPaths(paths ...string) (actual []string) {
	for _, path := range paths {
		if resolved, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(resolved) {
			actual = append(actual, resolved)
		}
	}
	return actual
}

// linkRoot leads from the root's own path to where it is mounted. The guest cannot,
// because the directories above its mounts are not its own.
func (l *launch) linkRoot(ctx context.Context, id string) error {
	if l.spec.MountAt == "" {
		return nil
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	link := tar.Header{Typeflag: tar.TypeSymlink, Name: l.spec.Root[1:], Linkname: l.spec.MountAt, Mode: 0o777}
	if err := errors.Join(w.WriteHeader(&link), w.Close()); err != nil {
		return err
	}
	_, err := l.CopyToContainer(ctx, id, client.CopyToContainerOptions{DestinationPath: "/", Content: &archive})
	return err
}
