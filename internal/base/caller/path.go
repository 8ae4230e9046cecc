package caller

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/subpath"
)

// Outside returns the environment with a PATH that leads neither into one of the
// directories nor, by a relative entry, into the working directory.
func (e Environ) Outside(dirs ...string) Environ {
	dirs = slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return !filepath.IsAbs(dir) })
	kept := slices.DeleteFunc(filepath.SplitList(e.Get("PATH")), func(entry string) bool {
		resolved, _ := filepath.EvalSymlinks(entry) // one that does not exist is judged by its name
		return !filepath.IsAbs(entry) || slices.ContainsFunc(dirs, func(dir string) bool {
			return subpath.Within(dir, filepath.Clean(entry)) || resolved != "" && subpath.Within(dir, resolved)
		})
	})
	rest := e.Filter(func(name string) bool { return name != "PATH" })
	if len(kept) == 0 { // an empty PATH would mean the working directory
		return rest
	}
	return append(rest, "PATH="+strings.Join(kept, string(filepath.ListSeparator)))
}

// Outside applies [Environ.Outside] to the context's caller.
func Outside(ctx context.Context, dirs ...string) context.Context {
	c := From(ctx)
	c.Env = c.Env.Outside(dirs...)
	return With(ctx, c)
}

// LookPath finds a program in the absolute entries of PATH, or returns "".
func (e Environ) LookPath(name string) string {
	for _, dir := range filepath.SplitList(e.Get("PATH")) {
		if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return program
		}
	}
	return ""
}
