package infer

import "github.com/berth/berth/internal/config/managers"

// A manager is what berth knows of one package manager. Its paths and globs start
// at a project's directory.
type manager struct {
	name string
	// A directory has at most one manager of a family: the first whose conditions hold.
	family string
	when   []condition
	// separate says that a project inside another of its family is no part of that.
	separate bool

	// install is the set-up step, and arguments are each added to it if they apply.
	install   choices
	arguments choices
	// inputs decide what the step installs. There are none where it has to run in every
	// workspace, because what it installs goes to the home.
	inputs []string
	// output is the folder that it fills, and member the manifest of each package of a
	// monorepo, which has such a folder too.
	output, member string
	// loose says that the inputs do not pin what is installed.
	loose bool
	env   map[string]string

	check, test choices
	// doubtfulCheck says that the check often needs a build first, and so is only for a
	// draft that the user can edit.
	doubtfulCheck bool

	// settings are those of the user's that the manager obeys.
	settings []managers.Tool
	// finds are where a project names registries.
	finds []find
	// defaults learn the registry that is used when nothing names one. The first to
	// answer counts.
	defaults []question
	// more, if set, gives the further addresses that the registries so far lead to.
	more func(p project, registries []string) []string
	// secrets are where a project's settings name a variable that has a credential.
	secrets []find
}

// A condition holds if a file matches the glob, and its text the pattern, if any. With
// script, the file is a package.json that has that script. Absent turns it around.
type condition struct {
	glob, pattern, script string
	absent                bool
}

// choices are commands, of which the first that applies is taken.
type choices []choice

type choice struct {
	run  string
	when []condition
}

// A find is a pattern whose group matches text of the files that match a glob. Main
// says that an address there replaces the default registry.
type find struct {
	glob, pattern string
	main          bool
}

func has(glob string) condition           { return condition{glob: glob} }
func says(glob, pattern string) condition { return condition{glob: glob, pattern: pattern} }
func script(name string) condition        { return condition{glob: "package.json", script: name} }
func all(c ...condition) []condition      { return c }

func run(line string, when ...condition) choice { return choice{line, when} }

// known lists the package managers.
func known() []manager {
	return append(append(javaScript(), python()...), compiled()...)
}

func javaScript() []manager {
	manifest := has("package.json")
	names := func(tool string) condition { return says("package.json", `"packageManager"\s*:\s*"`+tool) }
	needsPackages := says("package.json", `(?i)"(\w*dependencies|workspaces)"\s*:\s*[{\[]\s*"`)
	npmrc := []find{
		{glob: ".npmrc", pattern: `(?m)^\s*registry\s*=(.*)`, main: true},
		{glob: ".npmrc", pattern: `(?m)^\s*@\S+:registry\s*=(.*)`},
	}
	askNPM := ask("npm", "config", "get", "registry")
	// base has what they share. Tool is also how a script is run.
	base := func(tool string, own managers.Tool, finds []find, defaults ...question) manager {
		return manager{
			name: tool, family: "JavaScript", output: "node_modules", member: "package.json", doubtfulCheck: true,
			inputs: []string{
				"package.json", "{package-lock,npm-shrinkwrap}.json", "pnpm-{lock,workspace}.yaml", "yarn.lock",
				"bun.lock{,b}", "{.npmrc,.yarnrc,.yarnrc.yml,bunfig.toml,.pnpmfile.*}", "{patches,.yarn/patches}",
			},
			check:    choices{run(tool+" run typecheck", script("typecheck"))},
			test:     choices{run(tool+" test", script("test"))},
			settings: []managers.Tool{managers.NPM, own}, finds: append(finds, npmrc...), defaults: defaults,
			secrets: []find{
				{glob: ".npmrc", pattern: `(?m)^[^#;\n]*_(?:authToken|auth|password)\s*=\s*"?\$\{([A-Za-z_]\w*)\}`},
				{glob: ".yarnrc.yml", pattern: `(?m)^\s*npmAuth(?:Token|Ident):\s*["']?\$\{([A-Za-z_]\w*)\}`},
			},
		}
	}
	npm := base("npm", managers.NPM,
		[]find{{glob: "{package-lock,npm-shrinkwrap}.json", pattern: `"resolved":\s*"(?:git\+)?(https?://[^"/]+)`}},
		askNPM)
	pnpm := base("pnpm", managers.PNPM, []find{
		{glob: "pnpm-lock.yaml", pattern: `(?:tarball|repo): ['"]?(https?://[^/\s]+)`},
		{glob: "pnpm-workspace.yaml", pattern: `(?m)^(?:registry|\s+default):(.*)`, main: true},
		{glob: "pnpm-workspace.yaml", pattern: `(?m)^\s+["']@[\w.-]+["']:(.*)`},
	}, ask("pnpm", "config", "get", "registry"), askNPM)
	askYarn := ask("yarn", "config", "get", "registry")
	yarn1 := base("yarn", managers.Yarn1, []find{
		{glob: "yarn.lock", pattern: `resolved "(?:git\+)?(https?://[^"/]+)`},
		{glob: ".yarnrc", pattern: `(?m)^\s*"?registry"?\s(.*)`, main: true},
	}, askYarn)
	// Outside a project, yarn is often Yarn 1, whose default is the same.
	yarn := base("yarn", managers.Yarn, nil, ask("yarn", "config", "get", "npmRegistryServer"), askYarn)
	yarn.settings, yarn.finds = []managers.Tool{managers.Yarn}, []find{
		{glob: ".yarnrc.yml", pattern: `(?m)^npmRegistryServer:(.*)`, main: true},
		{glob: ".yarnrc.yml", pattern: `(?m)^\s+npmRegistryServer:(.*)`},
		{glob: "yarn.lock", pattern: `resolution: "[^"]+@(https?://[^"/]+)`},
	}
	plugAndPlay := yarn
	plugAndPlay.inputs, plugAndPlay.output = nil, ""
	bun := base("bun", managers.Bun, []find{
		{glob: "bun.lock", pattern: `, "(https?://[^"/]+)`},
		{glob: "bunfig.toml", pattern: `(?m)^\s*registry\s*=(.*)`, main: true},
		{glob: "bunfig.toml", pattern: `(?m)^\s*"?@?[\w.-]+"?\s*=(.*)`},
	}, overhear("bun", "info", "none"), askNPM)
	bun.test = choices{run("bun run test", script("test")), run("bun test", has("**/*.{test,spec}.{js,jsx,ts,tsx}"))}

	locked := func(m manager, install string, when ...condition) manager {
		m.when, m.install = append(when, manifest), choices{run(install)}
		return m
	}
	// The install writes no lock file, which would count as the workspace's work.
	loose := func(m manager, install string, when ...condition) manager {
		m.when, m.install, m.loose = append(when, manifest), choices{run(install, needsPackages)}, true
		return m
	}
	const pnpmInstall, bunInstall = "pnpm install --frozen-lockfile", "bun install --frozen-lockfile"
	yarnLock, hasModules := says("yarn.lock", `__metadata:`), says(".yarnrc.yml",
		`nodeLinker:\s*["']?(node-modules|pnpm)`)
	npmLock := has("{package-lock,npm-shrinkwrap}.json")
	return []manager{
		// A lock file that was left behind does not outrank what package.json names.
		locked(npm, "npm ci", npmLock, names("npm@")),
		locked(bun, bunInstall, has("bun.lock{,b}"), names("bun@")),
		locked(pnpm, pnpmInstall, has("pnpm-lock.yaml")),
		locked(yarn, "yarn install --immutable", yarnLock, hasModules),
		locked(plugAndPlay, "yarn install --immutable", yarnLock),
		locked(bun, bunInstall, has("bun.lock{,b}")),
		locked(yarn1, "yarn install --frozen-lockfile", has("yarn.lock")),
		locked(npm, "npm ci", npmLock),
		loose(pnpm, "pnpm install --no-lockfile", names("pnpm@")),
		loose(pnpm, "pnpm install --no-lockfile", has("pnpm-workspace.yaml")),
		loose(yarn1, "yarn install --no-lockfile", names(`yarn@1\.`)),
		loose(plugAndPlay, "yarn install", names("yarn@")),
		loose(bun, "bun install --no-save", names("bun@")),
		loose(npm, "npm install --no-package-lock"),
	}
}

func python() []manager {
	// pip knows its index and that index's file host. A Python without pip has it for venv.
	askPip := ask("python3", "-c", `import ensurepip, glob, sys
sys.path += glob.glob(ensurepip.__path__[0] + "/_bundled/pip*.whl") + glob.glob("/usr/share/python-wheels/pip*.whl")
from pip._internal.models.index import PyPI
print(PyPI.simple_url, "https://" + PyPI.file_storage_domain)`)
	const requirements = "{requirements*.txt,*-requirements.txt,requirements/*.txt}"
	tests := func(python string, pytest condition) choices {
		return choices{
			run(python+" -m pytest", pytest), run(python+" manage.py test", has("manage.py")),
			run(python+" -m unittest", has("{test*.py,{test,tests}/__init__.py}")),
			run(python+" -m unittest discover -s tests", has("tests/test*.py")),
		}
	}
	lockedPytest := `(?m)^name = "pytest"`
	// Neither has an output: the virtualenv may lead to a Python in the sandbox's home.
	uv := manager{
		name: "uv", family: "Python", when: all(has("uv.lock")),
		// --inexact keeps what else a carried virtualenv has.
		install: choices{run("uv sync --frozen --inexact")},
		arguments: choices{
			run("--all-packages", says("pyproject.toml", `\[tool\.uv\.workspace\]`)),
			run("--extra test", extra("test")), run("--extra tests", extra("tests")), run("--extra dev", extra("dev")),
			run("--group test", says("pyproject.toml", section("dependency-groups")+`test\s*=`)),
		},
		test:     tests("uv run --frozen python", says("uv.lock", lockedPytest)),
		settings: []managers.Tool{managers.UV},
		finds: []find{
			{glob: "uv.lock", pattern: `registry = "(https?://[^"/]+)`, main: true},
			{glob: "uv.lock", pattern: `(?:url|git) = "(https?://[^"/]+)`},
		},
		defaults: []question{askPip},
	}
	poetry := manager{
		name: "Poetry", family: "Python", when: all(has("poetry.lock")),
		install: choices{run("poetry install --no-interaction")},
		test:    tests("poetry run python", says("poetry.lock", lockedPytest)),
		finds: []find{
			{glob: "poetry.lock", pattern: `(?m)^url = "(https?://[^"/]+)`},
			// A source without a priority is primary, and turns the default off.
			{glob: "pyproject.toml", main: true, pattern: `\[\[tool\.poetry\.source\]\]\s*name.*\nurl(.*)\n` +
				`(?:priority\s*=\s*"primary"|\s*\n|\[|$)`},
			{glob: "pyproject.toml", pattern: `\[\[tool\.poetry\.source\]\]([^\[]*)`},
		},
		defaults: []question{askPip},
	}
	loosePoetry := poetry
	loosePoetry.when = all(says("pyproject.toml", `(?m)^\[tool\.poetry[.\]]`))
	loosePoetry.test = tests("poetry run python", says("pyproject.toml", `\bpytest\b`))

	pytest := says("{"+requirements+",pyproject.toml,setup.py,setup.cfg}", `\bpytest\b`)
	pip := manager{
		name: "pip", family: "Python", when: all(has("requirements.txt")), loose: true,
		install: choices{run("python3 -m venv .venv && .venv/bin/pip install --no-input")},
		inputs:  []string{"{pyproject.toml,setup.py,setup.cfg,.python-version,constraints.txt}", requirements},
		output:  ".venv", env: map[string]string{"PATH": "${PWD}/.venv/bin:${PATH}"},
		test:     tests(".venv/bin/python", pytest),
		settings: []managers.Tool{managers.Pip},
		finds: []find{
			{glob: requirements, pattern: `(?m)^\s*(?:-i|--index-url)[\s=]+(\S+)`, main: true},
			{glob: requirements, pattern: `(?m)^[^#\n]*?(https?://\S+)`},
		},
		defaults: []question{askPip},
	}
	for _, name := range []string{
		"requirements.txt", "requirements-dev.txt", "requirements_dev.txt", "dev-requirements.txt",
		"requirements-test.txt", "requirements_test.txt", "test-requirements.txt",
	} {
		pip.arguments = append(pip.arguments, run("-r "+name, has(name)))
	}
	pip.arguments = append(pip.arguments,
		run("pytest", says("{pyproject.toml,setup.py,setup.cfg}", `\bpytest\b`)))
	packaged := pip
	packaged.when = all(says("{pyproject.toml,setup.py}", `(?m)^\[(project|build-system)\]|\bsetup\(`))
	const pipInstall = "python3 -m venv .venv && .venv/bin/pip install --no-input -e "
	packaged.install = choices{
		run(pipInstall+"'.[test]'", extra("test")), run(pipInstall+"'.[tests]'", extra("tests")),
		run(pipInstall+"'.[dev]'", extra("dev")), run(pipInstall + "."),
	}
	// An application often has a [project] that cannot be built.
	buildable := packaged
	buildable.when = all(says("{pyproject.toml,setup.py}", `(?m)^\[build-system\]|\bsetup\(`))
	return []manager{uv, poetry, loosePoetry, buildable, pip, packaged}
}

// section matches a TOML table from its header to the start of one of its lines.
func section(name string) string { return `(?m)^\[` + name + `\].*\n(?:[^\[\n].*\n|\n)*` }

func extra(name string) condition {
	return says("pyproject.toml", section(`project\.optional-dependencies`)+name+`\s*=`)
}

func compiled() []manager {
	askMaven := ask("mvn", "--batch-mode", "--offline", "none:none:0:none")
	askMaven.pattern = `Cannot access \S+ \((\S+)\) in offline`
	const gradleFiles = "**/*.gradle{,.kts}"
	// wrapped prefers the project's own copy of a tool.
	wrapped := func(wrapper, tool, arguments string) choices {
		return choices{run("sh ./"+wrapper+" "+arguments, has(wrapper)), run(tool + " " + arguments)}
	}
	cargoLock, cargoSettings := has("Cargo.lock"), ".cargo/config{,.toml}"
	return []manager{{
		name: "Go", family: "Go", when: all(has("go.mod")), separate: true,
		install: choices{run("", has("vendor/modules.txt")), run("go mod download", says("go.mod", `(?m)^\s*require`))},
		inputs:  []string{"go.{mod,sum}"},
		check:   choices{run("go build -o /dev/null ./...", has("**/*.go"))},
		test:    choices{run("go test ./...", has("**/*.go"))},
		// Go's answer already has the user's settings in it.
		more: goHosts,
	}, {
		name: "Cargo", family: "Rust", when: all(has("Cargo.toml")),
		install: choices{
			run("", says(cargoSettings, `directory\s*=`)), run("cargo fetch --locked", cargoLock), run("cargo fetch"),
		},
		inputs:   []string{"Cargo.{toml,lock}"},
		check:    choices{run("cargo check --locked", cargoLock), run("cargo check")},
		test:     choices{run("cargo test --locked --workspace", cargoLock), run("cargo test --workspace")},
		settings: []managers.Tool{managers.Cargo},
		finds: []find{
			{glob: cargoSettings, pattern: `(?m)^\s*registry\s*=(.*)`, main: true},
			{glob: cargoSettings, pattern: `\bindex\s*=(.*)`},
			// The default registry appears there under an address that Cargo no longer uses.
			{glob: "Cargo.lock", pattern: `source = "(?:git|sparse)\+(https?://[^"/]+)`},
		},
		defaults: []question{overhear("cargo", "search", "none")},
		more:     cargoFileHosts,
	}, {
		name: "Maven", family: "Java", when: all(has("pom.xml")),
		install:  wrapped("mvnw", "mvn", "--batch-mode --quiet test-compile"),
		test:     wrapped("mvnw", "mvn", "--batch-mode test"),
		settings: []managers.Tool{managers.Maven},
		finds: []find{
			{glob: "**/pom.xml", pattern: `(?s)<(?:repositories|pluginRepositories)>(.*?)</\w*[rR]epositories>`},
			{glob: ".mvn/wrapper/maven-wrapper.properties", pattern: `(?m)^\w+Url\s*=(.*)`},
		},
		defaults: []question{askMaven},
	}, {
		name: "Gradle", family: "Java", when: all(has("{settings,build}.gradle{,.kts}")),
		install: append(withJava(wrapped("gradlew", "gradle", "--no-daemon --quiet testClasses")),
			wrapped("gradlew", "gradle", "--no-daemon --quiet help")...),
		test:     wrapped("gradlew", "gradle", "--no-daemon test"),
		settings: []managers.Tool{managers.Gradle},
		finds: []find{
			{glob: gradleFiles, pattern: `\b(?:maven|ivy)\s*(?:\{[^}]*?[uU]rl|\()([^}\n]*)`},
			{glob: "gradle/wrapper/gradle-wrapper.properties", pattern: `(?m)^distributionUrl\s*=(.*)`},
		},
		more: func(p project, _ []string) []string {
			if !p.holds(says(gradleFiles, `mavenCentral\(`)) {
				return nil
			}
			return p.answer(askMaven)
		},
	}, {
		name: "Bundler", family: "Ruby", when: all(has("Gemfile")),
		install: choices{run("bundle check || bundle install")},
		// The system's gems stay in use, and those that it lacks go to the home.
		env: map[string]string{"GEM_HOME": "${HOME}/.gem"},
		test: choices{
			run("bundle exec rspec", has("spec/**/*_spec.rb")), run("bin/rails test", has("bin/rails")),
			run("bundle exec rake test", says("Rakefile", `TestTask|task\W+test\b`)),
		},
		settings: []managers.Tool{managers.Bundler},
		finds: []find{
			{glob: "Gemfile", pattern: `(?m)^\s*source\b(.*)`}, {glob: "Gemfile.lock", pattern: `(?m)^\s+remote:(.*)`},
		},
		more: bundlerIndexes,
	}}
}

// withJava keeps commands to the projects that have the task testClasses, which
// Android's lack.
func withJava(c choices) choices {
	for i := range c {
		c[i].when = append(c[i].when, says("**/*.gradle{,.kts}", `\b(java(-library)?|application|jvm)\b["'`+"`"+`)\s]`),
			condition{glob: "**/AndroidManifest.xml", absent: true})
	}
	return c
}
