package personal

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// bring copies a script or a program, with what it needs.
func (p *planner) bring(d *document, path string, isProgram, guard bool) error {
	key, name := fmt.Sprint(guard, d.foreign, path), p.nameOf(path)
	if err, seen := p.examined[key]; seen {
		return err
	}
	p.examined[key] = nil
	copied := p.plan.Files[name] != nil
	content, err := readText(path)
	isScript := hasScriptName(path) || bytes.HasPrefix(content, []byte("#!"))
	_, ofAgent := p.agentsFolder(path)
	lacking := fmt.Errorf("the sandbox cannot read %s", p.short(path))
	switch {
	case errors.Is(err, fs.ErrPermission), copied && (err != nil || isBinary(content) && !isProgram):
		return nil
	case isProgram && isBinary(content) && !p.HostTools:
		err = fmt.Errorf("%s is a program for your machine, not for the workspace's image", p.short(path))
	case copied:
	case err != nil || d.foreign || isCredentialFile(path) || isCredentialFile(resolved(path)):
		err = lacking
	case isProgram && isBinary(content) && exists(filepath.Join(path, "../../pyvenv.cfg")):
		err = lacking
	case isScript || isProgram || ofAgent && guard && p.documents[name] == nil && "~/"+name != claudeState:
		err = p.copyIfThere(path)
	case p.documents[name] == nil:
		err = lacking
	}
	if err == nil && !isBinary(content) && p.plan.Files[name] != nil {
		err = p.needsOf(d, path, string(content), isScript, guard)
	}
	if err == nil && guard && p.plan.Files[name] != nil {
		p.plan.Files[name].Restore = true
	}
	p.examined[key] = err
	return err
}

// agentsFolder returns the agent's own folder that a path is in.
func (p *planner) agentsFolder(path string) (string, bool) {
	for _, folder := range folders {
		if _, ok := within(p.outside(folder), path); ok {
			return p.outside(folder), true
		}
	}
	return "", false
}

var (
	isShell  = lazy(`^#!.*\b(ba|da|k)?sh\b`)
	fileName = lazy(`[\w.-]+`)
)

// needsOf brings what a script runs, and the files beside it that it mentions.
func (p *planner) needsOf(d *document, path, content string, isScript, guard bool) error {
	if len(content) > maxWritten {
		return nil
	}
	if guard && redact(content) != content && p.plan.Files[p.nameOf(path)].Setting == "" {
		return fmt.Errorf("%s has a credential in it", p.short(path))
	}
	if !isScript {
		return nil
	}
	// The script is copied as it is, but for the paths that have moved.
	script := &document{source: path, vars: d.vars, foreign: d.foreign, fixed: true}
	first, _, _ := strings.Cut(content, "\n")
	if interpreter, ok := strings.CutPrefix(first, "#!"); ok {
		if err := p.commandLine(script, strings.Fields(interpreter), guard); err != nil {
			return err
		}
	}
	if isShell().MatchString(first) || !strings.HasPrefix(first, "#!") && strings.HasSuffix(path, "sh") {
		// Any other script may well run without some of what it names.
		if _, err := p.shell(script, content, guard); err != nil && guard {
			return fmt.Errorf("in %s: %w", p.short(path), err)
		}
	}
	for _, mention := range homePath().FindAllStringSubmatch(strings.ReplaceAll(content, p.home+"/", "~/"), -1) {
		named := filepath.Join(p.home, mention[1])
		if info, _ := stat(named); info == nil || info.IsDir() || isOnlyNamed("", named) {
			continue
		}
		if _, err := p.file(script, named, false, guard); err != nil && guard {
			return fmt.Errorf("in %s: %w", p.short(path), err)
		}
	}
	return p.neighbours(script, path, content, guard)
}

var homePath = lazy(`["']~/([\w./-]+)["']`)

func (p *planner) neighbours(d *document, path, content string, guard bool) error {
	words := map[string]bool{}
	for _, word := range fileName().FindAllString(content, -1) {
		words[word] = true
		for part := range strings.SplitSeq(word, ".") {
			words[part] = true
		}
	}
	dir := filepath.Dir(path)
	entries, _ := os.ReadDir(dir) // the script itself could be read, and the trial tells the rest
	_, ofAgent := p.agentsFolder(path)
	crowded := dir == p.home || slices.ContainsFunc(folders, func(f string) bool { return p.outside(f) == dir })
	for _, entry := range entries {
		other, extension := filepath.Join(dir, entry.Name()), filepath.Ext(entry.Name())
		mentioned := words[entry.Name()] || hasScriptName(other) && words[strings.TrimSuffix(entry.Name(), extension)]
		var err error
		switch {
		case d.foreign || !mentioned || other == path:
		case hasScriptName(other):
			err = p.bring(d, other, false, guard)
		case crowded || entry.IsDir() && !ofAgent && !hasScripts(other):
		case isCredentialFile(other) && guard:
			err = fmt.Errorf("%s reads %s, which may hold credentials", p.short(path), entry.Name())
		case !isCredentialFile(other) && (extension != "" || entry.IsDir()):
			err = p.copyIfThere(other)
		}
		if err != nil {
			return err
		}
	}
	if d.foreign || !slices.Contains([]string{".js", ".mjs", ".cjs", ".ts", ".mts"}, filepath.Ext(path)) {
		return nil
	}
	for _, root := range []string{dir, filepath.Dir(dir)} {
		if root != p.home && exists(filepath.Join(root, "package.json")) {
			return errors.Join(p.copyIfThere(filepath.Join(root, "package.json")),
				p.copyIfThere(filepath.Join(root, "node_modules")))
		}
	}
	return nil
}

func hasScripts(dir string) bool {
	entries, _ := os.ReadDir(dir) // one that cannot be read has none to offer
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return hasScriptName(entry.Name()) })
}
