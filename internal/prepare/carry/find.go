// Package carry gives a fresh tree the ignored files that make a checkout
// usable: those that .worktreeinclude or the contract names, generated git
// hooks, and dependency directories. The copies are independent of the
// originals, and whatever in them named the checkout names the tree instead.
//
// [Run] only reads the source. It can be repeated to bring a tree up to date, so
// a tree can be prepared ahead of time.
package carry

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/ignore"
)

const (
	includeFile = ".worktreeinclude"
	maxRules    = 1 << 20
	nodeModules = "node_modules"
	venvMarker  = "pyvenv.cfg"
)

// Plan is what to carry. Its paths are slash-separated and relative to Root.
type Plan struct {
	// Root is the real path of the source.
	Root string
	// Files are files, symbolic links and the .git of clones, which are copied as they are.
	Files []string
	// Dependencies are directories, which are copied whole and relocated.
	Dependencies []string
	// Unignored are those of Dependencies that git does not ignore. Their copies ignore themselves.
	Unignored []string
	// Notes are what the user should know.
	Notes []string
}

// Empty reports whether there is nothing to carry.
func (p Plan) Empty() bool { return len(p.Files)+len(p.Dependencies) == 0 }

// Find lists what a checkout of the user's has to carry. Patterns add to its
// .worktreeinclude. It reads each directory that is not ignored, and starts git
// only if it finds something.
func Find(ctx context.Context, checkout git.Repo, patterns []string) (Plan, error) {
	f := &finder{Plan: Plan{Root: checkout.Root}}
	text, err := readAtMost(filepath.Join(f.Root, includeFile), maxRules)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Plan{}, fault.New(fault.Invalid, "cannot read %s: %w", filepath.Join(f.Root, includeFile), err).
			WithHint("make it a text file of at most 1 MiB, with a gitignore pattern on each line")
	}
	f.wanted = f.wanted.With("", unindent(text)).With("", []byte(strings.Join(patterns, "\n")))
	f.group.SetLimit(runtime.GOMAXPROCS(0))
	f.walk(ctx, "", inherited{})
	if err := errors.Join(f.group.Wait(), ctx.Err()); err != nil {
		return Plan{}, err
	}
	if f.sawHooks.Load() {
		if err := f.addHooks(ctx, checkout); err != nil {
			return Plan{}, err
		}
	}
	slices.Sort(f.Files)
	slices.Sort(f.Dependencies)
	slices.Sort(f.Notes)
	f.Files = slices.Compact(f.Files)
	plan, _, err := f.ignoredBy(ctx, checkout.Git())
	return plan, err
}

// unindent drops the spaces before each pattern, which git would take as part
// of a name and nobody means that way, and tabs after it.
func unindent(text []byte) []byte {
	var lines []string
	for line := range strings.Lines(strings.ReplaceAll(strings.TrimPrefix(string(text), "\ufeff"), "\r", "\n")) {
		lines = append(lines, strings.TrimRight(strings.TrimLeft(line, " \t"), "\t\n"))
	}
	return []byte(strings.Join(lines, "\n"))
}

func readAtMost(name string, limit int64) ([]byte, error) {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(text)) > limit {
		return nil, errors.New("it is too large")
	}
	return text, err
}

// finder walks a checkout for candidates, which git then confirms. It knows the
// tree's own ignore files only to save itself work.
type finder struct {
	wanted *ignore.Rules
	group  errgroup.Group
	// sawHooks is true once a directory might hold git hooks.
	sawHooks atomic.Bool

	mu sync.Mutex
	Plan
}

// inherited is what a directory inherits from those above it.
type inherited struct {
	rules           *ignore.Rules
	ignored, wanted bool
}

func (f *finder) add(list *[]string, entry string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	*list = append(*list, entry)
}

func (f *finder) walk(ctx context.Context, dir string, at inherited) {
	entries, err := list(filepath.Join(f.Root, dir))
	if err != nil || ctx.Err() != nil {
		return // what cannot be listed cannot be carried
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	switch {
	case dir == "":
	case has(".git") && at.wanted && isDir(filepath.Join(f.Root, dir, ".git")):
		f.add(&f.Files, path.Join(dir, ".git"))
	case has(".git") && at.wanted && at.ignored:
		const why = " was not carried, because its git directory is somewhere else; make it a clone of its own"
		f.add(&f.Notes, git.Quote(dir)+why)
		return
	case has(".git"):
		return // another repository, or a submodule, which is asked by itself
	case has(venvMarker):
		f.addDependency(dir, at)
		return
	case slices.ContainsFunc(entries, mayBeHook):
		f.sawHooks.Store(true)
	}
	if at.ignored && f.wanted == nil {
		return
	}
	if !at.ignored && has(".gitignore") {
		text, _ := readAtMost(filepath.Join(f.Root, dir, ".gitignore"), maxRules)
		at.rules = at.rules.With(dir, text)
	}
	for _, entry := range entries {
		if entry.Name() != ".git" && (entry.Type() != 0 || f.wanted != nil) {
			f.visit(ctx, path.Join(dir, entry.Name()), entry, at)
		}
	}
}

// mayBeHook goes by the names in githooks(5), and husky's.
func mayBeHook(entry fs.DirEntry) bool {
	name := entry.Name()
	hookLike := strings.HasPrefix(name, "pre-") || strings.HasPrefix(name, "post-") || strings.HasSuffix(name, "-msg")
	return name == "husky.sh" || name == "reference-transaction" || hookLike && !strings.Contains(name, ".")
}

func (f *finder) visit(ctx context.Context, name string, entry fs.DirEntry, outer inherited) {
	at := outer
	at.wanted = outer.wanted || f.wanted.Match(name, entry.IsDir())
	dependency := entry.Name() == nodeModules || entry.Name() == ".venv"
	switch {
	case entry.IsDir() && dependency:
		f.addDependency(name, at)
	case entry.IsDir():
		inner := func() error {
			f.walk(ctx, name, at)
			return nil
		}
		at.ignored = outer.ignored || outer.rules.Match(name, true)
		if !f.group.TryGo(inner) {
			_ = inner()
		}
	case entry.Type() == fs.ModeSymlink && dependency && outer.rules.Match(name, false):
		const why = " is a symbolic link, so it was not carried: the workspace would share what it leads to"
		f.add(&f.Notes, git.Quote(name)+why)
	case at.wanted && entry.Type()&^fs.ModeSymlink == 0:
		f.add(&f.Files, name)
	}
}

// addDependency leaves out those of build results and test environments, which
// lie inside another ignored directory.
func (f *finder) addDependency(dir string, at inherited) {
	if parent := path.Dir(dir); at.wanted || parent == "." || !at.rules.Ignored(parent, true) {
		f.add(&f.Dependencies, dir)
	}
}

func isDir(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.IsDir()
}

func list(dir string) ([]fs.DirEntry, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.ReadDir(-1)
}

// addHooks adds the files of a hooks folder inside the checkout, which tools
// such as husky generate and ignore.
func (f *finder) addHooks(ctx context.Context, checkout git.Repo) error {
	config, err := checkout.Git().Config(ctx)
	hooks := path.Clean(config["core.hookspath"])
	if err != nil || hooks == "." || !filepath.IsLocal(hooks) || slices.Contains(strings.Split(hooks, "/"), ".git") {
		return err
	}
	f.wanted = f.wanted.With("", []byte("*"))
	f.walk(ctx, hooks, inherited{wanted: true})
	return f.group.Wait()
}

// ignoredBy divides a plan into what a tree ignores, and the paths that it does
// not. Carrying those would make them part of the work.
func (p Plan) ignoredBy(ctx context.Context, tree git.Runner) (ignored Plan, others []string, err error) {
	if p.Empty() {
		p.Unignored = nil
		return p, nil, nil
	}
	// A name that nobody would choose stands for all that a directory holds.
	const anything = "/\x01"
	var asked strings.Builder
	for _, name := range p.Files {
		asked.WriteString("./" + name + "\x00")
	}
	for _, dir := range p.Dependencies {
		asked.WriteString("./" + dir + anything + "\x00")
	}
	answers, err := tree.WithStdin(strings.NewReader(asked.String())).
		Fields(ctx, "check-ignore", "--no-index", "--stdin", "-z")
	if err != nil && !git.Exited(err, 1) {
		return Plan{}, nil, err
	}
	matched := map[string]bool{}
	for _, name := range answers {
		matched[strings.TrimSuffix(strings.TrimPrefix(name, "./"), anything)] = true
	}
	// An ignore file that is carried goes on ignoring what lies beside it.
	carried := map[string]bool{}
	for _, name := range p.Files {
		carried[name] = true
	}
	own := ignore.NewTree(nil, func(name string) ([]byte, error) {
		if !carried[name] && !slices.Contains(p.Dependencies, path.Dir(name)) {
			return nil, fs.ErrNotExist
		}
		text, err := readAtMost(filepath.Join(p.Root, name), maxRules)
		if carried[name] && !(*ignore.Rules)(nil).With("", text).Match(".gitignore", false) {
			return nil, fs.ErrNotExist // it may be a tracked one, which is not carried
		}
		return text, err
	})
	keep := func(names []string, suffix string) (kept []string) {
		for _, name := range names {
			if matched[name] || own.Ignored(name+suffix, false) {
				kept = append(kept, name)
			} else {
				others = append(others, name)
			}
		}
		return kept
	}
	p.Dependencies = keep(p.Dependencies, anything)
	if p.Unignored, err = p.onlyInstalled(ctx, tree, others); err != nil {
		return Plan{}, nil, err
	}
	p.Dependencies = slices.Sorted(slices.Values(append(p.Dependencies, p.Unignored...)))
	others = slices.DeleteFunc(others, func(dir string) bool { return slices.Contains(p.Unignored, dir) })
	p.Files = keep(p.Files, "")
	return p, others, nil
}
