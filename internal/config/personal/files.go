package personal

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/profile"
)

const (
	// maxText bounds a file that is parsed.
	maxText = 64 << 20
	// maxWritten bounds a file that a person has written. A larger one is not searched for credentials.
	maxWritten = 1 << 20
	// maxSize, maxFiles and maxDepth bound all that is copied.
	maxSize  = 1 << 30
	maxFiles = 100_000
	maxDepth = 64
	// elsewhere holds, by their whole path, the files from outside the user's home.
	elsewhere = ".berth/host"
)

// stat returns nil for a path that leads nowhere.
func stat(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG) {
		return nil, nil
	}
	return info, err
}

func exists(path string) bool {
	info, _ := stat(path)
	return info != nil
}

// readText returns nil for a file that does not exist.
func readText(path string) ([]byte, error) {
	info, err := stat(path)
	if info == nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxText {
		return nil, errors.New(path + " is not a file of at most 64 MiB")
	}
	return os.ReadFile(path)
}

func unreadable(err error) error {
	return fault.New(fault.Invalid, "your settings for the agent cannot be copied, so it was not started: %w", err).
		WithHint("correct the file, or the profile's settings in config.toml")
}

func fixed(content []byte) *File {
	return &File{
		Mode: 0o600, Version: fmt.Sprintf("%x", sha256.Sum256(content)),
		Content: func() ([]byte, error) { return content, nil },
	}
}

func within(dir, path string) (rest string, ok bool) {
	rest, err := filepath.Rel(dir, path)
	return rest, err == nil && dir != "" && filepath.IsLocal(rest)
}

func resolved(path string) string {
	target, _ := filepath.EvalSymlinks(path)
	return cmp.Or(target, path)
}

// folders are the agents' own, which a variable can move out of the user's home.
var folders = []string{"~/.claude/", "~/.codex/", "~/.gemini/", opencodeDir}

// nameOf returns the name in the sandbox's home for a path of the host.
func (p *planner) nameOf(path string) string {
	for _, folder := range append(slices.Clone(folders), "~/") {
		if rest, ok := within(p.outside(folder), path); ok {
			return filepath.Join(profile.Inside(folder), rest)
		}
	}
	return filepath.Join(elsewhere, path)
}

// move has the copies name a path of the host by its place inside.
func (p *planner) move(from, to string) {
	p.moved[from], p.moved[resolved(from)] = to, to
}

// relocate replaces each whole path that has moved, and the start of those beneath it.
func (p *planner) relocate(text string) string {
	var present []string
	for from := range maps.Keys(p.moved) {
		if filepath.IsAbs(from) && strings.Contains(text, from) {
			present = append(present, from)
		}
	}
	if len(present) == 0 {
		return text
	}
	// A path that has been replaced already must win against any that it lies beneath.
	present = append(present, p.Home, p.Root)
	slices.SortFunc(present, func(a, b string) int { return len(b) - len(a) })
	for i, from := range present {
		present[i] = regexp.QuoteMeta(from)
	}
	const more = `[\w.-]`
	pattern := regexp.MustCompile(more + `?(` + strings.Join(present, "|") + `)` + more + `?`)
	return pattern.ReplaceAllStringFunc(text, func(path string) string { return cmp.Or(p.moved[path], path) })
}

// imports finds the files that instructions such as CLAUDE.md take in.
var imports = lazy(`(?m)(?:^|\s)@(\S+\.md)\b`)

// copySetting copies a file that the profile lists and that berth does not take apart.
func (p *planner) copySetting(setting string, info fs.FileInfo) error {
	source, name := p.outside(setting), profile.Inside(setting)
	if !info.Mode().IsRegular() {
		return errors.New(source + " is not a file")
	}
	if builtin, _ := profile.Builtin(p.Profile.Name); slices.Contains(builtin.Settings, setting) {
		return p.copyInstructions(source, name, info)
	}
	// The operator has named this very file, so it comes as it is.
	content, err := readText(source)
	p.move(source, p.inside(name))
	p.plan.Files[name] = fixed(content)
	p.plan.Files[name].Setting, p.plan.Files[name].Mode = setting, 0o600|info.Mode()&0o100
	return err
}

func (p *planner) copyInstructions(source, name string, info fs.FileInfo) error {
	if p.plan.Files[name] != nil {
		return nil
	}
	p.move(source, p.inside(name))
	text, err := readText(source)
	for _, match := range imports().FindAllSubmatch(text, -1) {
		path := p.expandHome(string(match[1]))
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(source), path)
		}
		p.plan.Files[name] = fixed(nil) // ends a cycle
		if info, _ := stat(path); info != nil && info.Mode().IsRegular() && !isCredentialFile(resolved(path)) {
			err = errors.Join(err, p.copyInstructions(path, p.nameOf(path), info))
		}
	}
	delete(p.plan.Files, name)
	return errors.Join(err, p.copyFile(source, name, info))
}

func (p *planner) copyFile(source, name string, info fs.FileInfo) error {
	if p.plan.Files[name] != nil {
		return nil
	}
	p.size += info.Size()
	if p.size > maxSize || len(p.plan.Files) >= maxFiles {
		return fmt.Errorf("with %s they come to more than 1 GiB or 100,000 files", source)
	}
	p.plan.Files[name] = &File{
		Mode: 0o600 | info.Mode()&0o100, Version: fmt.Sprint(info.Size(), info.ModTime().UnixNano(), info.Mode()),
		Content: func() ([]byte, error) {
			content, err := os.ReadFile(source)
			// Packages are their authors', and changing them could only break them.
			if err != nil || isBinary(content) || len(content) > maxWritten ||
				strings.Contains(name, "/node_modules/") {
				return content, err
			}
			return []byte(p.relocate(redact(string(content)))), nil
		},
	}
	return nil
}

func isBinary(content []byte) bool {
	return bytes.IndexByte(content[:min(len(content), 8000)], 0) >= 0
}

// copyFolder copies all but credentials and git's files. In a folder of the user's own, each
// entry may be a link to anywhere, as managers of dotfiles make them.
func (p *planner) copyFolder(source, name string, own bool) error {
	if target := resolved(source); target == "/" || target == resolved(p.home) {
		return errors.New(source + " is your whole home")
	}
	p.move(source, p.inside(name))
	return p.walk(source, name, resolved(source), own, nil)
}

// walk follows a link that others may have made only within the root that came with it,
// or to a script or a page of instructions.
func (p *planner) walk(dir, name, root string, own bool, above []string) error {
	if slices.Contains(above, resolved(dir)) || len(above) > maxDepth {
		return nil
	}
	above = append(above, resolved(dir))
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		source, name, root := filepath.Join(dir, entry.Name()), filepath.Join(name, entry.Name()), root
		info, _ := stat(source)
		if info == nil || entry.Name() == ".git" || entry.Name() == "__pycache__" {
			continue
		}
		if isCredentialFile(source) {
			p.withheld = append(p.withheld, p.short(source))
			continue
		}
		if entry.Type() == fs.ModeSymlink {
			target := resolved(source)
			_, stays := within(root, target)
			_, holdsHome := within(target, resolved(p.home))
			written, _ := os.Readlink(source)
			switch {
			case isCredentialFile(target) || holdsHome:
				continue
			case stays && !filepath.IsAbs(written) && filepath.Join(above[len(above)-1], written) == target:
				p.plan.Files[name] = &File{Link: written, Version: written}
				continue
			case stays:
			case own || filepath.Ext(target) == ".md" || hasScriptName(target):
				root = target
			default:
				continue
			}
		}
		if info.IsDir() {
			err = p.walk(source, name, root, false, above)
		} else if info.Mode().IsRegular() {
			err = p.copyFile(source, name, info)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyIfThere copies a file or a folder that others wrote, such as a plug-in.
func (p *planner) copyIfThere(source string) error {
	info, err := stat(source)
	switch {
	case info == nil || !filepath.IsAbs(source):
		return err
	case info.IsDir():
		return p.copyFolder(source, p.nameOf(source), false)
	case info.Mode().IsRegular():
		p.move(source, p.inside(p.nameOf(source)))
		return p.copyFile(source, p.nameOf(source), info)
	}
	return nil
}

// expandHome gives a path that starts with a tilde as the user's shell would.
func (p *planner) expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok && p.home != "" {
		return filepath.Join(p.home, rest)
	}
	return path
}
