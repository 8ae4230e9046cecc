package git

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// maxScript bounds what is read of a file to compare it.
const maxScript = 1 << 20

// Autorun is a file that one of a user's tools runs, or takes commands from,
// without being asked to: on entering a folder, opening it, or using git there.
type Autorun struct {
	// Path is relative to the workspace's root.
	Path, Tool string
}

// Autoruns picks the autorun files among those of the comparison, but for deleted ones.
func (c Comparison) Autoruns(ctx context.Context, files []FileDiff) ([]Autorun, error) {
	if len(files) == 0 {
		return nil, nil
	}
	rules, err := c.Worktree.autorunRules(ctx)
	var found []Autorun
	for _, f := range files {
		if tool := rules.tool(strings.TrimPrefix(f.Path, c.Worktree.Rel+"/")); tool != "" && f.Status != 'D' {
			found = append(found, Autorun{Path: f.Path, Tool: tool})
		}
	}
	return found, err
}

// Autoruns picks the autorun files that differ from the user's checkout, whether git
// ignores them or not: they run where they are, without a merge.
func (s Snapshot) Autoruns(ctx context.Context) ([]Autorun, error) {
	byRel := map[string]*Worktree{}
	for i, w := range s.Worktrees {
		byRel[w.Rel] = &s.Worktrees[i]
	}
	var found []Autorun
	rules := map[*Worktree]autorunRules{}
	for _, change := range s.Changes {
		w, name := owning(byRel, change.Path)
		if w == nil || change.Deleted || change.Mode.IsDir() {
			continue
		}
		if _, known := rules[w]; !known {
			var err error
			rules[w], err = w.autorunRules(ctx)
			if err != nil {
				return nil, err
			}
		}
		if tool := rules[w].tool(name); tool != "" && !w.checkoutHas(ctx, name, change) {
			found = append(found, Autorun{Path: change.Path, Tool: tool})
		}
	}
	return found, nil
}

// checkoutHas reports whether the user's checkout is known to have that very
// file or link.
func (w Worktree) checkoutHas(ctx context.Context, name string, change Change) bool {
	file := filepath.Join(w.Repo.Root, name)
	info, err := os.Lstat(file)
	if w.Repo.Root == "" || err != nil || info.Mode().Type() != change.Mode.Type() || info.Size() > maxScript {
		return false
	}
	var theirs []byte
	if change.Mode&fs.ModeSymlink != 0 {
		target, _ := os.Readlink(file) // no link has an empty target
		theirs = []byte(target)
	} else {
		theirs, err = os.ReadFile(file)
		if err != nil || info.Mode()&0o100 != change.Mode&0o100 {
			return false
		}
	}
	if change.Open == nil {
		id, err := w.Repo.Shared().WithStdin(bytes.NewReader(theirs)).Line(ctx, "hash-object", "--stdin")
		return err == nil && id == change.Object
	}
	content, err := change.Open(ctx)
	if err != nil {
		return false
	}
	defer content.Close()
	ours, err := io.ReadAll(io.LimitReader(content, maxScript+1))
	return err == nil && bytes.Equal(ours, theirs)
}

// autorunRules are what git's configuration adds to autorunFiles, as paths from
// the worktree's top in lower case: the file system may fold case.
type autorunRules struct {
	hooks    string
	programs []string
}

// autorunFiles lists each tool's files, in any folder. One that is a folder
// stands for all that is in it.
var autorunFiles = []struct{ tool, paths string }{
	{"git", ".husky .pre-commit-config.yaml .lefthook* lefthook.* lefthook-local.*"},
	{"direnv", ".envrc"},
	{"mise", "mise.toml .mise.toml mise.*.toml .mise.*.toml .config/mise.toml .config/mise mise/config.toml " +
		".mise/config.toml"},
	{"VS Code", ".vscode/tasks.json .vscode/settings.json .vscode/mcp.json *.code-workspace"},
	{"dev containers", ".devcontainer .devcontainer.json"},
	{"JetBrains IDEs", ".idea/workspace.xml .idea/watcherTasks.xml .idea/startup.xml"},
	{"Zed", ".zed/settings.json .zed/tasks.json"},
	{"Vim", ".exrc .vimrc .nvimrc .nvim.lua .lazy.lua"},
	{"Emacs", ".dir-locals.el .dir-locals-2.el"},
	{"Claude Code", ".claude/settings.json .claude/settings.local.json .claude/hooks .mcp.json"},
	{"Codex", ".codex/config.toml .codex/hooks.json"},
	{"Cursor", ".cursor/hooks.json .cursor/hooks .cursor/mcp.json"},
	{"Gemini CLI", ".gemini/settings.json .gemini/hooks"},
	{"GitHub Copilot", ".github/hooks"},
	{"OpenCode", "opencode.json opencode.jsonc .opencode/plugin .opencode/plugins"},
}

func (w Worktree) autorunRules(ctx context.Context) (rules autorunRules, err error) {
	entries, err := w.Repo.ConfigAt(ctx, w.configDir())
	for key, value := range entries.Config() {
		value = strings.ToLower(value)
		if key == "core.hookspath" && filepath.IsLocal(value) {
			rules.hooks = path.Clean(value)
		}
		if namesCommand(key) {
			rules.programs = append(rules.programs, filesNamed(value)...)
		}
	}
	return rules, err
}

// filesNamed returns the words of a shell command that may be a tree's files.
func filesNamed(command string) (names []string) {
	separates := func(r rune) bool { return strings.ContainsRune(" \t\n;&|()<>'\"=!", r) }
	for word := range strings.FieldsFuncSeq(command, separates) {
		if filepath.IsLocal(word) {
			names = append(names, path.Clean(word))
		}
	}
	return names
}

// RunsFromTree returns the sorted keys whose command names a file of a checkout by
// a relative path. In another worktree, git runs that worktree's file.
func (c Config) RunsFromTree(checkout string) (keys []string) {
	isFile := func(name string) bool {
		info, err := os.Stat(filepath.Join(checkout, name))
		return err == nil && info.Mode().IsRegular() && !strings.HasPrefix(name, ".git/")
	}
	for key, command := range c {
		if namesCommand(key) && slices.ContainsFunc(filesNamed(command), isFile) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// IndexHooks returns the files of a tree that git may run when it has written the
// index, which even git status does.
func (e Entries) IndexHooks() (names []string) {
	const event = "post-index-change"
	config := e.Config()
	if dir := config["core.hookspath"]; filepath.IsLocal(dir) && dir[0] != '~' {
		names = append(names, path.Join(dir, event))
	}
	for key, value := range e.All {
		if hook, ok := strings.CutSuffix(key, ".event"); ok && strings.HasPrefix(key, "hook.") && value == event {
			names = append(names, filesNamed(config[hook+".command"])...)
		}
	}
	return names
}

// UnlikeCheckout reports whether the tree has a file there, or a link to one, that
// the user's checkout is not known to have too.
func (w Worktree) UnlikeCheckout(name string) bool {
	file := filepath.Join(w.Tree, name)
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return false
	}
	ours, ok := readScript(file)
	theirs, has := readScript(filepath.Join(w.Repo.Root, name))
	return !ok || !has || w.Repo.Root == "" || !bytes.Equal(ours, theirs)
}

// readScript reads a small regular file, and waits for nothing else.
func readScript(name string) (content []byte, ok bool) {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	content, err = io.ReadAll(io.LimitReader(file, maxScript+1))
	return content, err == nil && len(content) <= maxScript
}

// namesCommand reports whether a key's value is a command that git starts in the
// tree in the course of everyday work.
func namesCommand(key string) bool {
	section, _, _ := strings.Cut(key, ".")
	switch section + "." + strings.TrimPrefix(path.Ext(key), ".") {
	case "hook.command", "core.fsmonitor", "core.sshcommand", "credential.helper", "merge.driver",
		"filter.clean", "filter.smudge", "filter.process", "diff.textconv", "diff.command", "diff.external",
		"gpg.program", "gpg.defaultkeycommand", "core.editor", "core.pager":
		return true
	}
	return false
}

// tool names who runs the file at a path from the worktree's top, or returns "". A
// file in the place of a folder on the way counts: it may be a link.
func (r autorunRules) tool(name string) string {
	name = strings.ToLower(name)
	leadsTo := func(target string) bool { return strings.HasPrefix(target+"/", name+"/") }
	switch {
	case slices.ContainsFunc(r.programs, leadsTo), leadsTo(r.hooks), strings.HasPrefix(name, r.hooks+"/"):
		return "git"
	case r.hooks == "." && strings.Contains(name, "-") && !strings.ContainsAny(name, "/."): // as hooks are named
		return "git"
	}
	parts := strings.Split(name, "/")
	for _, files := range autorunFiles {
		for pattern := range strings.FieldsSeq(strings.ToLower(files.paths)) {
			if matchesAnywhere(parts, pattern) {
				return files.tool
			}
		}
	}
	return ""
}

// matchesAnywhere reports whether a pattern's parts follow each other in a path, up to
// the end of either. Only a tool's own dot-folder counts by its name alone.
func matchesAnywhere(parts []string, pattern string) bool {
	for start := range parts {
		rest, matched := pattern, true
		for _, part := range parts[start:] {
			var want string
			want, rest, _ = strings.Cut(rest, "/")
			matched, _ = path.Match(want, part)
			if !matched || rest == "" {
				break
			}
		}
		if matched && (rest == "" || pattern[0] == '.' && !strings.HasPrefix(pattern, ".config/")) {
			return true
		}
	}
	return false
}
