package infer

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/contract"
)

const (
	// maxDepth is how far below the top of a checkout a project may lie.
	maxDepth = 3
	// maxProjects keeps a draft within a contract's limit on steps.
	maxProjects = 30
)

// project is a directory that one package manager looks after.
type project struct {
	*drafter
	manager
	// dir is "." for the top of the checkout.
	dir string
}

// isManifest reports whether a file's name is one by which a project is found.
func isManifest(name string) bool {
	switch name {
	case "package.json", "pyproject.toml", "setup.py", "requirements.txt", "uv.lock", "poetry.lock", "go.mod",
		"Cargo.toml", "pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle",
		"settings.gradle.kts", "Gemfile":
		return true
	}
	return false
}

// isAside reports whether a directory holds something other than the product.
func isAside(name string) bool {
	return name != "." && strings.IndexAny(name, "._") == 0 || slices.Contains(strings.Fields(`
		docs doc example examples sample samples demo demos template templates bench benchmark benchmarks
		test tests fixtures testdata third_party third-party vendor node_modules`), name)
}

// Manifest names a manifest at the top of a checkout or one directory down, or
// returns "". It is much quicker than a draft.
func Manifest(root string) string {
	top, _ := os.ReadDir(root)
	for _, entry := range top {
		if isManifest(entry.Name()) {
			return entry.Name()
		}
	}
	const mostDirs = 32
	top = slices.DeleteFunc(top, func(dir os.DirEntry) bool { return !dir.IsDir() || isAside(dir.Name()) })
	for _, dir := range top[:min(len(top), mostDirs)] {
		entries, _ := os.ReadDir(filepath.Join(root, dir.Name()))
		for _, entry := range entries {
			if isManifest(entry.Name()) {
				return dir.Name() + "/" + entry.Name()
			}
		}
	}
	return ""
}

// projectDirs returns the directories that have a manifest, each before those inside it.
func (d *drafter) projectDirs() (dirs []string) {
	for _, name := range d.files {
		dir := path.Dir(name)
		if isManifest(path.Base(name)) && strings.Count(name, "/") <= maxDepth &&
			!slices.ContainsFunc(strings.Split(dir, "/"), isAside) {
			dirs = append(dirs, dir+"/")
		}
	}
	slices.SortFunc(dirs, func(a, b string) int {
		return strings.Compare(strings.TrimPrefix(a, "./"), strings.TrimPrefix(b, "./"))
	})
	for i := range dirs {
		dirs[i] = path.Clean(dirs[i])
	}
	return slices.Compact(dirs)
}

func (d *drafter) addProjects() error {
	var taken []project
	for _, dir := range d.projectDirs() {
		var families []string
		for _, m := range known() {
			p := project{d, m, dir}
			if slices.Contains(families, m.family) || !p.holds(m.when...) {
				continue
			}
			families = append(families, m.family)
			if !slices.ContainsFunc(taken, p.isPartOf) {
				taken = append(taken, p)
			}
		}
	}
	if len(taken) > maxProjects {
		d.note("there are %d projects, and only the first %d were taken", len(taken), maxProjects)
	}
	for _, p := range taken[:min(len(taken), maxProjects)] {
		if err := p.add(); err != nil {
			return err
		}
	}
	return nil
}

// isPartOf reports whether another project's commands cover this one. A project
// with a lock file of its own counts only where the user has installed it.
func (p project) isPartOf(outer project) bool {
	inside := outer.dir == "." || strings.HasPrefix(p.dir, outer.dir+"/")
	return inside && outer.family == p.family && !p.separate && (p.loose || !p.isInstalled())
}

func (p project) isInstalled() bool {
	if p.output == "" {
		return false
	}
	_, err := os.Stat(filepath.Join(p.Root, p.dir, p.output))
	return err == nil
}

func (p project) add() error {
	p.watch(p.dir)
	add(&p.Sources, p.matching(p.when[0].glob)[0])
	if p.member == "package.json" {
		if _, err := p.packageJSON(); err != nil {
			return fault.New(fault.Invalid, "cannot read %s: %w", path.Join(p.dir, p.member), err).
				WithHint("fix it, or write %s yourself", contract.FileName)
		}
	}
	if line := p.choose(p.install); line != "" {
		p.addSetup(line, p.addRegistries())
	}
	if p.dir == "." || p.manager.env["PATH"] == "" {
		maps.Copy(p.Contract.Env, p.manager.env)
	}
	if line := p.choose(p.check); line != "" && (!p.personal || !p.doubtfulCheck) {
		add(&p.Contract.Checks, p.command(line))
	}
	if line := p.choose(p.test); line != "" {
		if p.dir != "." {
			line = "cd " + word("./"+p.dir) + " && " + line
		}
		add(&p.Contract.Validate, line)
	}
	return nil
}

// addSetup adds the step that installs. Private says that a registry wants a
// credential that the sandbox lacks.
func (p project) addSetup(line string, private bool) {
	for _, argument := range p.arguments {
		if p.holds(argument.when...) {
			line += " " + argument.run
		}
	}
	if p.output != "" && !p.ignores(path.Join(p.dir, p.output, "x")) {
		line += " && mkdir -p " + p.output + " && echo '*' > " + p.output + "/.gitignore"
	}
	step := contract.Setup{Command: p.command(line)}
	if p.personal && (p.loose || private) && p.isInstalled() {
		// With no outputs declared, the checkout's folder is carried.
		step.Run = "test -d " + p.output + " || { " + line + "; }"
		p.Contract.Setup = append(p.Contract.Setup, step)
		return
	}
	for _, glob := range p.inputs {
		step.Inputs = append(step.Inputs, p.named(glob)...)
	}
	if p.output != "" {
		step.Outputs = []string{path.Join(literal(p.dir), p.output)}
		for _, member := range p.members() {
			step.Inputs = append(step.Inputs, member+"/"+p.member)
			step.Outputs = append(step.Outputs, member+"/"+p.output)
		}
	}
	p.Contract.Setup = append(p.Contract.Setup, step)
}

// named returns a pattern for each file or directory that a glob matches.
func (p project) named(glob string) (patterns []string) {
	for _, name := range p.matching(glob + "/**") {
		within := strings.TrimPrefix(name, p.dir+"/")
		for within != "." && !doublestar.MatchUnvalidated(glob, within) {
			within = path.Dir(within)
		}
		name = path.Join(p.dir, within)
		p.watch(name)
		add(&patterns, literal(name))
	}
	return patterns
}

func (p project) command(run string) contract.Command {
	if p.dir == "." {
		return contract.Command{Run: run}
	}
	return contract.Command{Run: run, Dir: p.dir}
}

func (p project) choose(c choices) string {
	for _, choice := range c {
		if p.holds(choice.when...) {
			return choice.run
		}
	}
	return ""
}

func (p project) holds(conditions ...condition) bool {
	for _, c := range conditions {
		met := slices.ContainsFunc(p.matching(c.glob), func(name string) bool {
			if c.script != "" {
				return p.hasScript(c.script)
			}
			return c.pattern == "" || regexp.MustCompile(c.pattern).MatchString(p.text(name))
		})
		if met == c.absent {
			return false
		}
	}
	return true
}

// matching returns the project's files that match a glob, from the top of the checkout.
func (p project) matching(glob string) (names []string) {
	prefix := strings.TrimPrefix(p.dir+"/", "./")
	first, _ := slices.BinarySearch(p.files, prefix)
	deep := strings.Contains(glob, "/")
	for _, name := range p.files[first:] {
		within, ok := strings.CutPrefix(name, prefix)
		if !ok {
			break
		}
		if !deep && strings.Contains(within, "/") {
			continue
		}
		if matches, _ := doublestar.Match(glob, within); matches { // a project's own glob may be malformed
			names = append(names, name)
		}
	}
	return names
}

// captures returns what a find's group matches in the project.
func (p project) captures(f find) (found []string) {
	pattern := regexp.MustCompile(f.pattern)
	for _, name := range p.matching(f.glob) {
		for _, match := range pattern.FindAllStringSubmatch(p.text(name), -1) {
			found = append(found, match[1])
		}
	}
	return slices.Compact(found)
}

func literal(name string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`, "}", `\}`).Replace(name)
}
