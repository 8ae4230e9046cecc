package scaffold

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/contract"
)

// project is a directory that one package manager looks after.
type project struct {
	*drafter
	// dir is "." for the top of the checkout.
	dir string
}

// manager is recognised by its lock file.
type manager struct {
	lock string
	add  func(project) error
}

// addProjects takes each language's project at the top of the checkout or, if
// there is none, those one directory down.
func (d *drafter) addProjects() error {
	for _, managers := range [][]manager{
		{{"go.mod", project.addGo}},
		{{"pnpm-lock.yaml", project.addPnpm}, {"yarn.lock", project.addYarn}, {"package-lock.json", project.addNpm},
			{"npm-shrinkwrap.json", project.addNpm}},
		{{"uv.lock", project.addUv}, {"requirements.txt", project.addPip}},
		{{"Cargo.lock", project.addCargo}},
	} {
		for _, dir := range d.projectDirs() {
			i := slices.IndexFunc(managers, func(m manager) bool { return d.has(path.Join(dir, m.lock)) })
			if i < 0 {
				continue
			}
			add(&d.Sources, path.Join(dir, managers[i].lock))
			if err := managers[i].add(project{d, dir}); err != nil {
				return err
			}
			if dir == "." {
				break
			}
		}
	}
	return nil
}

func (d *drafter) projectDirs() []string {
	dirs := []string{"."}
	for _, name := range d.files {
		if dir, _, nested := strings.Cut(name, "/"); nested && dir != dirs[len(dirs)-1] && !isAside(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// isAside reports whether a directory holds something other than the product.
func isAside(name string) bool {
	return strings.HasPrefix(name, ".") && name != "." || slices.Contains([]string{
		"docs", "doc", "example", "examples", "fixtures", "testdata", "third_party", "vendor", "node_modules",
	}, name)
}

// glob returns a pattern for something in the project.
func (p project) glob(pattern string) string { return path.Join(literal(p.dir), pattern) }

func literal(name string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`).Replace(name)
}

// existing returns patterns for those of the files that the project has.
func (p project) existing(names ...string) (found []string) {
	for _, name := range names {
		if p.has(path.Join(p.dir, name)) {
			found = append(found, p.glob(name))
		}
	}
	return found
}

func (p project) read(name string) string { return p.text(path.Join(p.dir, name)) }

func (p project) command(run string) contract.Command {
	if p.dir == "." {
		return contract.Command{Run: run}
	}
	return contract.Command{Run: run, Dir: p.dir}
}

func (p project) setup(run string, inputs, outputs []string) {
	p.Contract.Setup = append(p.Contract.Setup,
		contract.Setup{Command: p.command(run), Inputs: inputs, Outputs: outputs})
}

func (p project) check(run string) { add(&p.Contract.Checks, p.command(run)) }

func (p project) validate(run string) {
	if p.dir != "." {
		run = "cd " + word("./"+p.dir) + " && " + run
	}
	add(&p.Contract.Validate, run)
}

func (p project) addGo() error {
	if !p.has(path.Join(p.dir, "vendor/modules.txt")) && strings.Contains(p.read("go.mod"), "require") {
		p.setup("go mod download", p.existing("go.mod", "go.sum"), nil)
		p.goRegistries()
	}
	p.check("go build -o /dev/null ./...")
	p.validate("go test ./...")
	return nil
}

func (p project) addNpm() error {
	p.npmRegistries()
	return p.addNode("npm", "npm ci", true)
}

func (p project) addPnpm() error {
	p.npmRegistries()
	return p.addNode("pnpm", "pnpm install --frozen-lockfile", true)
}

func (p project) addYarn() error {
	if !strings.Contains(p.read("yarn.lock"), "__metadata:") {
		p.npmRegistries()
		p.allowLocked("yarn.lock", `resolved "`)
		return p.addNode("yarn", "yarn install --frozen-lockfile", true)
	}
	p.yarnRegistries()
	// Without this setting Yarn 2 and later make no node_modules.
	return p.addNode("yarn", "yarn install --immutable", setting(p.read(".yarnrc.yml"), "nodeLinker") == "node-modules")
}

func (p project) addNode(tool, install string, hasModules bool) error {
	var manifest struct {
		Scripts    map[string]json.RawMessage
		Workspaces json.RawMessage
	}
	if err := json.Unmarshal([]byte(p.read("package.json")), &manifest); err != nil {
		return fault.New(fault.Invalid, "cannot read %s: %w", path.Join(p.dir, "package.json"), err).
			WithHint("fix it, or delete the lock file beside it")
	}
	inputs := p.existing("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml",
		"pnpm-workspace.yaml", "yarn.lock", ".npmrc", ".yarnrc.yml")
	patches := path.Join(p.dir, "patches") + "/"
	if slices.ContainsFunc(p.files, func(name string) bool { return strings.HasPrefix(name, patches) }) {
		inputs = append(inputs, p.glob("patches"))
	}
	outputs := []string{p.glob("node_modules")}
	if manifest.Workspaces != nil || p.has(path.Join(p.dir, "pnpm-workspace.yaml")) {
		for _, member := range p.members() {
			inputs, outputs = append(inputs, member+"/package.json"), append(outputs, member+"/node_modules")
		}
	}
	if !hasModules {
		outputs = nil
	} else if !p.ignores(path.Join(p.dir, "node_modules/x")) {
		p.note("git does not ignore node_modules, so it would count as the workspace's work; add it to .gitignore")
	}
	p.setup(install, inputs, outputs)
	if manifest.Scripts["typecheck"] != nil {
		p.check(tool + " run typecheck")
	}
	// npm init writes a test script that only fails.
	if test := manifest.Scripts["test"]; test != nil && !strings.Contains(string(test), "no test specified") {
		p.validate(tool + " test")
	}
	return nil
}

// members returns globs for the packages of a monorepo.
func (p project) members() (globs []string) {
	for _, name := range p.files {
		dir := path.Dir(name)
		below := dir != p.dir && (p.dir == "." || strings.HasPrefix(dir, p.dir+"/"))
		if path.Base(name) == "package.json" && below &&
			!slices.ContainsFunc(strings.Split(path.Dir(dir), "/"), isAside) {
			add(&globs, path.Join(literal(path.Dir(dir)), "*"))
		}
	}
	return globs
}

// addUv declares no outputs: the virtualenv may lead to a Python that uv has
// put in the sandbox's home, and uv keeps a cache of its own.
func (p project) addUv() error {
	p.setup("uv sync --frozen", p.existing("pyproject.toml", "uv.lock", ".python-version"), nil)
	p.allowLocked("uv.lock", `= "`)
	if strings.Contains(p.read("uv.lock"), `name = "pytest"`) {
		p.validate("uv run --frozen pytest")
	}
	return nil
}

func (p project) addPip() error {
	run, requirements := "python3 -m venv .venv && .venv/bin/pip install", ""
	for _, name := range []string{"requirements.txt", "requirements-dev.txt"} {
		if p.has(path.Join(p.dir, name)) {
			run, requirements = run+" -r "+name, requirements+"\n"+p.read(name)
		}
	}
	if !p.ignores(path.Join(p.dir, ".venv/x")) {
		run += " && echo '*' > .venv/.gitignore"
	}
	p.setup(run, append(p.existing("pyproject.toml", "setup.py", "setup.cfg", ".python-version"),
		p.glob("requirements*.txt")), []string{p.glob(".venv")})
	if p.dir == "." {
		p.Contract.Env["PATH"] = "${PWD}/.venv/bin:${PATH}"
	}
	if strings.Contains(requirements, "\npytest") {
		p.validate(".venv/bin/python -m pytest")
	}
	p.pipRegistries(requirements)
	return nil
}

func (p project) addCargo() error {
	if strings.Contains(p.read("Cargo.lock"), `source = "`) {
		p.cargoRegistries()
		p.setup("cargo fetch --locked", p.existing("Cargo.toml", "Cargo.lock"), nil)
	}
	p.check("cargo check --locked")
	p.validate("cargo test --locked")
	return nil
}
