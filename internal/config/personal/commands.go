package personal

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/berth/berth/internal/base/shellword"
)

// builtins are commands that the host has as programs too, and a shell does without.
var builtins = strings.Fields("[ alias cd command echo false getopts hash kill printf pwd read test time true type " +
	"ulimit umask wait")

// launchers run the program that their first plain argument names.
var launchers = []string{"command", "env", "exec", "nohup", "xargs"}

func hasScriptName(path string) bool {
	return slices.Contains(strings.Fields(".sh .bash .zsh .fish .py .js .mjs .cjs .ts .mts .rb .pl .lua .jq .awk .php"),
		filepath.Ext(path))
}

// lookup gives the variables that a command has on the host, as far as they can name a path.
func (p *planner) lookup(d *document, name string) string {
	switch name {
	case "HOME":
		return p.home
	case "CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR":
		return p.Dir
	case "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME":
		return p.Caller.Env.Get(name)
	}
	if value, own := d.vars[name]; own || d.foreign {
		return value
	}
	if value := p.Caller.Env.Get(name); filepath.IsAbs(value) && !strings.Contains(value, ":") &&
		!slices.Contains([]string{"PWD", "OLDPWD", "TMPDIR", "SHELL", "_"}, name) {
		return value
	}
	return ""
}

// literal returns "" for a word that is only known once the command runs.
func (p *planner) literal(d *document, word *syntax.Word) string {
	known := true
	syntax.Walk(word, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.ArithmExp:
			known = false
		case *syntax.ParamExp:
			known = known && node.Param != nil && (node.Exp != nil || p.lookup(d, node.Param.Value) != "")
		}
		return known
	})
	if !known {
		return ""
	}
	value, err := expand.Literal(&expand.Config{Env: expand.FuncEnviron(func(name string) string {
		return p.lookup(d, name)
	})}, word)
	if err != nil {
		return ""
	}
	return value
}

// shell brings in what a shell's command names, and returns it as it is to be inside. For
// a guard, all that it names must be there.
func (p *planner) shell(d *document, command string, guard bool) (string, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil {
		return command, errors.New("berth cannot parse it")
	}
	type edit struct {
		from, to uint
		text     string
	}
	var edits []edit
	var functions []string
	syntax.Walk(file, func(node syntax.Node) bool {
		if function, ok := node.(*syntax.FuncDecl); ok && function.Name != nil {
			functions = append(functions, function.Name.Value)
		}
		return true
	})
	syntax.Walk(file, func(node syntax.Node) bool {
		var words []*syntax.Word
		var argv []string
		switch node := node.(type) {
		case *syntax.CallExpr:
			words = node.Args
		case *syntax.Assign:
			if node.Value != nil {
				words, argv = []*syntax.Word{node.Value}, []string{""}
			}
		case *syntax.Redirect:
			if node.Op == syntax.RdrIn {
				words, argv = []*syntax.Word{node.Word}, []string{"."}
			}
		}
		first := len(argv)
		for _, word := range words {
			argv = append(argv, p.literal(d, word))
		}
		if len(argv) > 0 && slices.Contains(functions, argv[0]) {
			argv[0] = ""
		}
		before := slices.Clone(argv)
		if err == nil {
			err = p.commandLine(d, argv, guard)
		}
		for i, word := range words {
			inside, from, to := argv[first+i], word.Pos().Offset(), word.End().Offset()
			if (inside != before[first+i] || p.shared[inside]) && !p.worksInside(command[from:to], inside) {
				edits = append(edits, edit{from, to, shellword.Quote(inside)})
			}
		}
		return err == nil
	})
	slices.SortFunc(edits, func(a, b edit) int { return int(b.from) - int(a.from) })
	for _, e := range edits {
		command = command[:e.from] + e.text + command[e.to:]
	}
	return command, err
}

var ownRoot = lazy(`^"?\$\{?(\w*PLUGIN_ROOT|extensionPath)\b`)

// worksInside reports whether a word leads to a path as it is written.
func (p *planner) worksInside(text, path string) bool {
	rest, inHome := within(p.Home, path)
	return inHome &&
		(ownRoot().MatchString(text) || slices.ContainsFunc([]string{"~/", "$HOME/", `"$HOME/`, `"$HOME"/`},
			func(home string) bool { return strings.HasPrefix(text, home+rest) }))
}

// commandLine changes each word that names a file to its path inside. A word may be empty.
func (p *planner) commandLine(d *document, argv []string, guard bool) error {
	isProgram := true
	for i, word := range argv {
		flag, path, joined := strings.Cut(word, "=")
		if !joined || strings.Contains(flag, "/") {
			flag, path = "", word
		} else {
			flag += "="
		}
		path = reference().ReplaceAllStringFunc(path, func(whole string) string {
			if value := p.lookup(d, strings.Trim(whole, "${}")); value != "" {
				return value
			}
			return whole
		})
		var err error
		inside := p.expandHome(path)
		switch {
		case i > 0 && strings.HasSuffix(argv[0], "sh") && shellsCommand().MatchString(argv[i-1]):
			inside, err = p.shell(d, word, guard)
			flag, path = "", word
		case i > 0 && isOnlyNamed(argv[0], inside):
			continue
		case strings.Contains(inside, "/"):
			path = inside
			inside, err = p.file(d, path, isProgram && flag == "", guard)
		case isProgram && flag == "":
			err = p.program(word)
		}
		if err != nil {
			return err
		}
		if inside != path || p.shared[inside] {
			argv[i] = flag + inside
		}
		isProgram = isProgram && (slices.Contains(launchers, filepath.Base(word)) || flag != "" ||
			i > 0 && strings.HasPrefix(word, "-"))
	}
	return nil
}

// isOnlyNamed reports whether a program is given a path that it will not read. Guards name
// the very files that they protect.
func isOnlyNamed(program, path string) bool {
	if isCredentialFile(path) || filepath.Base(path) == ".claude.json" {
		return program != "." && program != "source" && program != "cat"
	}
	return program == "echo" || program == "printf"
}

var shellsCommand = lazy(`^-[a-z]*c$`)

// program fails for one that the host has and the sandbox lacks.
func (p *planner) program(name string) error {
	if name == "" || slices.Contains(builtins, name) {
		return nil
	}
	onHost := slices.ContainsFunc(filepath.SplitList(p.Caller.Env.Get("PATH")), func(dir string) bool {
		info, _ := stat(filepath.Join(dir, name))
		return info != nil && filepath.IsAbs(dir) && info.Mode().IsRegular() && info.Mode()&0o111 != 0
	})
	if onHost && !p.Sandbox.Has(name) {
		return fmt.Errorf("the sandbox has no %s", name)
	}
	return nil
}

// file returns where a path is inside. What is missing on the host too is no loss.
func (p *planner) file(d *document, path string, isProgram, guard bool) (string, error) {
	if place, original, ok := p.inTree(path); ok {
		info, _ := stat(original)
		if info != nil && (guard || isProgram || hasScriptName(path)) && !p.Sandbox.Has(place) {
			return path, fmt.Errorf("%s is in your checkout, but not in the workspace", p.short(original))
		}
		if !filepath.IsAbs(path) || strings.HasPrefix(path, p.Root) {
			return path, nil
		}
		return place, p.unmovable(d, path)
	}
	info, _ := stat(path)
	if info == nil || !filepath.IsAbs(path) || strings.HasPrefix(path, "/dev/") || path == p.home {
		return path, nil
	}
	path = filepath.Clean(path)
	name := p.nameOf(path)
	if file := p.plan.Files[name]; file != nil && file.Link == path {
		return path, nil
	}
	if p.plan.Files[name] == nil && p.Sandbox.Has(path) {
		// The sandbox shares it, but would look for it in its own home.
		if _, inHome := within(p.home, path); inHome && d.fixed && !info.IsDir() {
			p.plan.Files[name] = &File{Link: path, Version: path}
		} else if inHome {
			p.shared[path] = true
		}
		return path, nil
	}
	if p.plan.Files[name] == nil && !isProgram && (info.IsDir() || p.isScratch(path)) {
		return path, nil
	}
	if err := p.bring(d, path, isProgram, guard); err != nil {
		return path, err
	}
	if p.plan.Files[name] == nil {
		return path, nil
	}
	return p.inside(name), p.unmovable(d, path)
}

// isScratch reports whether a file is one that a command writes, and so makes again inside.
func (p *planner) isScratch(path string) bool {
	_, inHome := within(p.home, path)
	return slices.Contains([]string{".log", ".jsonl", ".lock", ".pid"}, filepath.Ext(path)) ||
		strings.HasPrefix(path, "/tmp/") && !inHome && !hasScriptName(path)
}

// unmovable fails if a document that berth cannot change names a path by the host's name.
func (p *planner) unmovable(d *document, path string) error {
	if d.fixed && bytes.Contains(d.text, []byte(path)) && !p.Sandbox.Has(path) {
		return fmt.Errorf("it names %s by its whole path, which is another inside", path)
	}
	return nil
}

// inTree returns a path's places in the workspace and in the checkout, if it is in either.
func (p *planner) inTree(path string) (place, original string, ok bool) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(p.Dir, path)
	}
	for _, tree := range p.Trees {
		rest, ok := within(tree.Path, path)
		if !ok && tree.Checkout != p.home {
			rest, ok = within(tree.Checkout, path)
		}
		if ok {
			return filepath.Join(tree.Path, rest), filepath.Join(tree.Checkout, rest), true
		}
	}
	return "", "", false
}
