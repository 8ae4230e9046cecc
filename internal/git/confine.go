package git

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/base/caller"
)

// Git starts every program from the top of the work tree, where a command such
// as "sh tools/clean.sh" or "python -m strip" finds code that a sandbox wrote.
// So in such a tree, git may start none. What its configuration can name:
//
//   - Hooks and the file system monitor are off: see hardening and hooksOff.
//   - Filters run from the user's checkout, and Git LFS from an empty directory,
//     with the extensions, transfer agents and helpers that it starts.
//   - A partial clone's fetch runs from the user's checkout, with ssh, proxies,
//     remote and credential helpers, askpass and core.alternateRefsCommand.
//   - Merge drivers, gpg and pushes are never given such a tree.
//   - Only commands that berth does not use start textconv, external diffs,
//     editors, pagers, trailer commands, archive filters, aliases, a submodule's
//     update command or gc.recentObjectsHook.

// emptyDir is the variable that names an empty directory of the host's.
const emptyDir = "BERTH_GIT_EMPTY"

// confinement is what a runner needs in a tree that a sandbox may have written.
type confinement struct {
	// repo leads to a checkout of the user's. It is nil in any other tree.
	repo *Repo
	// filters is set once they have been moved, and lfs if one is Git LFS.
	filters, lfs bool
}

// withFiltersAt makes the user's filters run from the user's own checkout. Git
// LFS cannot: it takes the size of its input from a file of that name.
func withFiltersAt(git Runner, config Config, trusted Repo) Runner {
	git.confined = confinement{repo: &trusted, filters: true}
	for _, kind := range []string{"clean", "smudge", "process"} {
		for name, command := range config.subsections("filter", kind) {
			if command == "" {
				continue
			}
			prefix := enter(shQuote(trusted.home())) + "unset GIT_CONFIG; "
			if name == "lfs" || isLFS(command) {
				prefix, git.confined.lfs = enter(`"${`+emptyDir+`:?}"`), true
			}
			if kind != "process" {
				prefix = strings.ReplaceAll(prefix, "%", "%%")
			}
			git = git.withConfig("filter."+name+"."+kind, prefix+command)
		}
	}
	return git.guardingLFS(config)
}

// home is the top of the checkout, or a bare repository itself.
func (r Repo) home() string { return cmp.Or(r.Root, r.CommonDir) }

// shQuote makes any text one word for a POSIX shell.
func shQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// enter is a shell's commands to take another directory for the work tree.
func enter(word string) string {
	return "cd " + word + ` || exit; export GIT_WORK_TREE="$PWD"; unset GIT_INDEX_FILE; `
}

// confineFilters is withFiltersAt with the runner's own configuration.
func (r Repo) confineFilters(ctx context.Context, git Runner) (Runner, error) {
	trusted, err := r.Trusted(ctx)
	if err != nil {
		return git, err
	}
	config, err := git.Config(ctx)
	return withFiltersAt(git, config, trusted), err
}

// streamConfined is [Runner.Stream] in a tree that a sandbox may have written.
func (r Runner) streamConfined(ctx context.Context, stdout io.Writer, args []string) (err error) {
	if !r.confined.filters && !inert(args) {
		r, err = r.confined.repo.confineFilters(ctx, r)
		if err != nil {
			return err
		}
	}
	confined := r.confined
	r.confined = confinement{}
	fetches := subcommand(args) != "config" && confined.repo.partial()
	if !fetches && !confined.lfs {
		return r.Stream(ctx, stdout, args...)
	}
	side, err := newScratch("")
	if err != nil {
		return err
	}
	defer side.remove()
	if fetches {
		r, err = r.fetchingFrom(ctx, *confined.repo, side.dir)
		if err != nil {
			return err
		}
	}
	return r.WithEnv(emptyDir+"="+side.tree).Stream(ctx, stdout, args...)
}

// partial reports whether git may fetch an object that it misses.
func (r Repo) partial() bool {
	config, _ := os.ReadFile(filepath.Join(r.CommonDir, "config")) // without one there is no remote
	text := strings.ToLower(string(config))
	return strings.Contains(text, "promisor") || strings.Contains(text, "partialclone")
}

// fetchingFrom makes git fetch from the user's checkout. Git looks for itself in
// GIT_EXEC_PATH, so it finds the script that is written to dir. Should that not
// run, no protocol is allowed.
func (r Runner) fetchingFrom(ctx context.Context, repo Repo, dir string) (Runner, error) {
	trusted, err := repo.Trusted(ctx)
	if err != nil {
		return r, err
	}
	env := caller.Environ(r.environ(ctx))
	program, err := lookPath(env.Get("PATH"))
	if err != nil {
		return r, err
	}
	script := "#!/bin/sh\n"
	for _, name := range []string{"GIT_EXEC_PATH", "GIT_ALLOW_PROTOCOL"} {
		script += "unset " + name + "\n"
		if value, ok := env.Lookup(name); ok {
			script += "export " + name + "=" + shQuote(value) + "\n"
		}
	}
	script += fmt.Sprintf("case \" $* \" in *' fetch '*) %s;; esac\nexec %s \"$@\"\n",
		enter(shQuote(trusted.home())), shQuote(program))
	// A child that was forked meanwhile would hold the file open, and so busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	err = os.WriteFile(filepath.Join(dir, "git"), []byte(script), 0o700)
	return r.WithEnv("GIT_EXEC_PATH="+dir, "GIT_ALLOW_PROTOCOL=none"), err
}

// inert reports whether a command, as berth uses it, writes no index and no ref
// and converts no file. It then runs neither a hook nor a filter.
func inert(args []string) bool {
	switch subcommand(args) {
	case "version", "config", "var", "rev-parse", "rev-list", "merge-base", "for-each-ref", "cat-file", "ls-tree",
		"diff-tree", "mktree", "commit-tree", "pack-objects", "index-pack", "unpack-objects", "ls-files",
		"check-attr", "check-ignore":
		return true
	}
	return false
}

// hooksOff turns off the hooks that the configuration defines, which
// core.hooksPath does not affect.
func (r Runner) hooksOff(ctx context.Context) (Runner, error) {
	version, err := installed(ctx)
	if err != nil {
		return r, err
	}
	// These are the events of githooks(5) that berth's commands can cause.
	names := []string{
		"post-index-change", "reference-transaction", "post-checkout", "post-merge", "pre-push", "pre-auto-gc",
	}
	if strings.HasPrefix(version, "2.54.") { // it can turn off only a hook, not an event
		config, err := r.Config(ctx)
		if err != nil {
			return r, err
		}
		names = slices.AppendSeq(names, maps.Keys(config.subsections("hook", "event")))
	}
	for _, name := range names {
		r = r.withConfig("hook."+name+".enabled", "false")
	}
	return r, nil
}

// withoutRelativePaths drops from an environment the paths that would have git,
// or the loader, look for code or configuration in the working directory.
func withoutRelativePaths(env []string) []string {
	kept := make([]string, 0, len(env))
	for _, entry := range env {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH":
			dirs := slices.DeleteFunc(filepath.SplitList(value), func(dir string) bool { return !filepath.IsAbs(dir) })
			if len(dirs) == 0 {
				continue
			}
			entry = name + "=" + strings.Join(dirs, ":")
		case "GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "HOME", "XDG_CONFIG_HOME", "BASH_ENV":
			if value != "" && !filepath.IsAbs(value) {
				continue
			}
		}
		kept = append(kept, entry)
	}
	return kept
}

func isLFS(command string) bool { return strings.HasPrefix(command, "git-lfs ") }

// keepingLFSPointers has Git LFS write the pointer of an object that it cannot download.
func (r Runner) keepingLFSPointers() Runner { return r.withConfig("lfs.skipDownloadErrors", "true") }

// guardingLFS keeps Git LFS, if it is installed, from writing the repository's
// configuration, as it does on its first run and when a server wants a login.
func (r Runner) guardingLFS(config Config) Runner {
	r.copyConfig = isLFS(config["filter.lfs.process"]) || isLFS(config["filter.lfs.clean"])
	return r
}

// streamWithConfigCopy points GIT_CONFIG, which only git config obeys, at a copy
// of the effective configuration. Git LFS reads its settings from there, and its
// git config --local fails, which it passes over.
func (r Runner) streamWithConfigCopy(ctx context.Context, stdout io.Writer, args []string) error {
	r.copyConfig = false
	entries, err := r.entries(ctx)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry string) bool {
		key, _, _ := strings.Cut(entry, "\n")
		section, _, name := SplitKey(key)
		return name == "" || section == "include" || section == "includeif" // what they include is listed too
	})
	side, err := newScratch("")
	if err != nil {
		return err
	}
	defer side.remove()
	file := filepath.Join(side.dir, "config")
	if err := os.WriteFile(file, entries.Encode(), 0o600); err != nil {
		return err
	}
	return r.WithEnv("GIT_CONFIG="+file).Stream(ctx, stdout, args...)
}
