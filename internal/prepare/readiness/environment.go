package readiness

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/provider"
)

// Ports are where a workspace's services listen. The zero value gives each the
// port that it declares.
type Ports struct {
	leased map[string]int
	locks  []*flock.Flock
}

// LeasePorts is for a workspace that shares the host's localhost. Each service
// gets the port that it declares if that is free, and otherwise another. The
// leases are locks in dir, which end with Release or with this process.
func LeasePorts(dir string, services []contract.Service) (Ports, error) {
	p := Ports{leased: map[string]int{}}
	for _, s := range services {
		if s.Port == 0 {
			continue
		}
		port, err := p.lease(dir, s.Port)
		if err != nil {
			p.Release()
			return Ports{}, fmt.Errorf("find a port for the service %s: %w", s.Name, err)
		}
		p.leased[s.Name] = port
	}
	return p, nil
}

func (p *Ports) lease(dir string, wanted int) (int, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}
	for ; ; wanted = 0 {
		listener, err := net.Listen("tcp", ":"+strconv.Itoa(wanted))
		if err != nil && wanted == 0 {
			return 0, err
		} else if err != nil {
			continue
		}
		port := listener.Addr().(*net.TCPAddr).Port
		_ = listener.Close()
		lock := flock.New(filepath.Join(dir, strconv.Itoa(port)))
		if got, err := lock.TryLock(); err != nil {
			return 0, err
		} else if got {
			p.locks = append(p.locks, lock)
			return port, nil
		}
	}
}

// Release is idempotent.
func (p Ports) Release() {
	for _, lock := range p.locks {
		_ = lock.Unlock()
	}
}

// Of returns a service's port, or zero if it has none.
func (p Ports) Of(s contract.Service) int { return cmp.Or(p.leased[s.Name], s.Port) }

// Environment returns what a workspace's contract adds to the environment of
// every command.
func Environment(w record.Workspace, base caller.Environ, ports Ports) (added []string) {
	if path := withCheckoutPath(w, base.Get("PATH")); path != base.Get("PATH") {
		added = append(added, "PATH="+path)
	}
	for _, s := range w.Contract.Services {
		for _, name := range []string{s.PortVariable(), s.PortEnv} {
			if s.Port != 0 && name != "" {
				added = append(added, name+"="+strconv.Itoa(ports.Of(s)))
			}
		}
	}
	known := slices.Concat(base, added, []string{"PWD=" + w.First().Path})
	return append(added, Expand(w.Contract.Env, known)...)
}

// Sidecars returns the services that have an image.
func Sidecars(c contract.Contract) (sidecars []provider.Sidecar) {
	for _, s := range c.Services {
		if s.Image != "" {
			sidecars = append(sidecars, provider.Sidecar{
				Name: s.Name, Image: s.Image, Command: s.Argv, Env: Expand(s.Env, Expand(c.Env, nil)),
			})
		}
	}
	return sidecars
}

// withCheckoutPath adds to a sandbox's PATH the workspace's own copy of each directory
// of a checkout that was on the creator's, such as an activated virtualenv's. Each keeps
// its rank among the others.
func withCheckoutPath(w record.Workspace, path string) string {
	dirs, next := filepath.SplitList(path), 0
	for _, dir := range filepath.SplitList(caller.Environ(w.Env).Get("PATH")) {
		if at := slices.Index(dirs, dir); at >= 0 {
			next = max(next, at+1)
		} else if own := ownCopy(w, dir); own != "" && !slices.Contains(dirs, own) {
			dirs, next = slices.Insert(dirs, next, own), next+1
		}
	}
	return strings.Join(dirs, ":")
}

// ownCopy returns "" for an entry of PATH that is in no checkout. A relative one, such
// as node_modules/.bin, is taken from the top of the first.
func ownCopy(w record.Workspace, dir string) string {
	if filepath.IsLocal(dir) && filepath.Clean(dir) != "." && dir[0] != '~' {
		return filepath.Join(w.First().Path, dir)
	}
	actual, _ := filepath.EvalSymlinks(dir)
	for _, name := range []string{filepath.Clean(dir), actual} {
		for _, repo := range w.Repos {
			// A home that is a checkout of dotfiles holds real toolchains.
			if repo.Root != "" && subpath.Within(repo.Root, name) && repo.Root != caller.Environ(w.Env).Get("HOME") {
				return repo.Path + name[len(repo.Root):]
			}
		}
	}
	return ""
}

// Expand returns variables as NAME=value, with each ${NAME} that is known put
// in. Any other dollar sign is text.
func Expand(variables map[string]string, known caller.Environ) (env []string) {
	if len(variables) == 0 {
		return nil
	}
	reference := regexp.MustCompile(`\$\{\w+\}`)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+reference.ReplaceAllStringFunc(variables[name], func(written string) string {
			if value, ok := known.Lookup(strings.Trim(written, "${}")); ok {
				return value
			}
			return written
		}))
	}
	return env
}
