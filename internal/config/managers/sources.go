package managers

import "runtime"

// A source is one settings file of a tool, with the variables that stand in for it.
type source struct {
	tool Tool
	// places are where the user may have the file; a later one outranks an earlier.
	// Each is in the home, or starts with a variable.
	places []string
	// inside are the names that it gets in a sandbox's home.
	inside []string
	format format
	// prefix starts the variables, in either case. The rest of one is a key.
	prefix string
	// main matches the settings that replace the tool's default registry, and keep
	// the others that a sandbox gets. Both are regular expressions, separated by
	// spaces, for keys as [spell] gives them.
	main, keep string
}

// npmSettings are those of npm, and of the tools that have taken its names.
const npmSettings = `@[^:>]+:registry replaceregistryhost omitlockfileregistryresolved strictssl
	legacypeerdeps strictpeer(deps|dependencies) autoinstallpeers enginestrict installstrategy installlinks
	ignorescripts allowscripts save(exact|prefix) packagelock lockfileversion before minreleaseage
	minimumreleaseage(exclude)? trustpolicy prefer(offline|dedupe) fund audit(level)? updatenotifier
	fetch(retries|timeout|retry[a-z]+) maxsockets network(concurrency|timeout)
	nodelinker shamefullyhoist (public)?hoistpattern resolutionmode
	disturl [a-z0-9]+(mirror|binarysite|binaryhost)`

const uvSettings = `(pip>)?(extraindexurl|indexstrategy|excludenewer|prerelease|resolution|allowinsecurehost)
	index index>(name|url|default|explicit|format) insecurehost nativetls systemcerts httptimeout
	python(preference|downloads) (python|pypy)installmirror compilebytecode`

// onEither names a file of .config for Linux and for macOS, since the sandbox may be
// a container.
func onEither(name, onMac string) []string {
	if runtime.GOOS == "darwin" {
		return []string{".config/" + name, onMac + name}
	}
	return []string{".config/" + name}
}

func sources() []source {
	// macOS has two more places for what others keep in .config.
	const support, preferences = "Library/Application Support/", "Library/Preferences/"
	config := func(name string, more ...string) []string {
		return append([]string{".config/" + name, "$XDG_CONFIG_HOME/" + name}, more...)
	}
	return []source{{
		tool: NPM, format: assignments("="), prefix: "npm_config_",
		places: []string{".npmrc", "$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig"}, inside: []string{".npmrc"},
		main: "registry", keep: npmSettings,
	}, {
		tool: NPM, prefix: "COREPACK_", keep: "npmregistry",
	}, {
		tool: PNPM, format: assignments("="),
		places: config("pnpm/rc", preferences+"pnpm/rc", ".config/pnpm/auth.ini", "$XDG_CONFIG_HOME/pnpm/auth.ini"),
		inside: onEither("pnpm/rc", preferences),
		main:   "registry", keep: npmSettings,
	}, {
		tool: PNPM, format: yamlFormat(), prefix: "pnpm_config_",
		places: config("pnpm/config.yaml", preferences+"pnpm/config.yaml", "$PNPM_CONFIG_HOME/config.yaml"),
		inside: onEither("pnpm/config.yaml", preferences),
		main:   "registry registries>default", keep: npmSettings + " registries>[^>]+(>scopes)?",
	}, {
		tool: Yarn1, format: assignments(" "), prefix: "YARN_",
		places: []string{".yarnrc"}, inside: []string{".yarnrc"},
		main: "registry", keep: "@[^:>]+:registry strictssl ignoreengines saveprefix networktimeout",
	}, {
		tool: Yarn, format: yamlFormat(), prefix: "YARN_",
		places: []string{".yarnrc.yml"}, inside: []string{yarnFile},
		main: "npmregistryserver",
		keep: `npmscopes>[^>]+>npmregistryserver unsafehttpwhitelist nodelinker npmminimalagegate
			npmpreapprovedpackages enable(telemetry|scripts|globalcache|strictssl) http(timeout|retry)
			defaultsemverrangeprefix compressionlevel`,
	}, {
		tool: Bun, format: tomlFormat(), prefix: "BUN_CONFIG_",
		places: []string{".bunfig.toml", "$XDG_CONFIG_HOME/.bunfig.toml"}, inside: []string{".bunfig.toml"},
		main: "(install>)?registry(>url)?",
		keep: "install>scopes>[^>]+(>url)? install>(exact|linker|peer|optional|minimumreleaseage(excludes)?) telemetry",
	}, {
		tool: Pip, format: assignments(" = "), prefix: "PIP_",
		places: append([]string{".pip/pip.conf"},
			config("pip/pip.conf", support+"pip/pip.conf", "$PIP_CONFIG_FILE")...),
		inside: []string{".config/pip/pip.conf"},
		main:   "([a-z]+>)?indexurl",
		keep: `([a-z]+>)?(extraindexurl|trustedhost|(default)?timeout|retries|pre|(prefer|only|no)binary)
			([a-z]+>)?(disablepipversioncheck|requirevirtualenv|uploadedpriorto)`,
	}, {
		tool: UV, format: tomlFormat(), prefix: "UV_",
		places: config("uv/uv.toml", "$UV_CONFIG_FILE"), inside: []string{".config/uv/uv.toml"},
		main: "(pip>)?indexurl defaultindex", keep: uvSettings,
	}, {
		tool: Poetry, format: tomlFormat(), prefix: "POETRY_",
		places: config("pypoetry/config.toml", support+"pypoetry/config.toml", "$POETRY_CONFIG_DIR/config.toml"),
		inside: onEither("pypoetry/config.toml", support),
		keep:   "virtualenvs>?inproject installer>?(parallel|maxworkers|nobinary|onlybinary) solver>?minreleaseage",
	}, {
		tool: Go, format: assignments("="), prefix: "GO",
		places: config("go/env", support+"go/env", "$GOENV"), inside: onEither("go/env", support),
		main: "(go)?proxy", keep: "(go)?(private|noproxy|nosumdb|sumdb|insecure|vcs|experiment)",
	}, {
		tool: Cargo, format: tomlFormat(), prefix: "CARGO_",
		places: []string{".cargo/config.toml", ".cargo/config", "$CARGO_HOME/config.toml", "$CARGO_HOME/config"},
		inside: []string{".cargo/config.toml"},
		main:   "source>[^>]+>registry",
		keep: `source>[^>]+>replacewith registries>?[^>]+>?(index|protocol) registry>?default
			net>?(retry|gitfetchwithcli) http>?(timeout|multiplexing) build>?jobs alias>[^>]+`,
	}, {
		tool: Maven, format: mavenFormat(),
		places: []string{".m2/settings.xml"}, inside: []string{".m2/settings.xml"},
		main: "mirrors>mirror>url",
		keep: `mirrors>mirror>(id|mirrorof|layout|blocked) activeprofiles>activeprofile plugingroups>plugingroup
			profiles>profile>(id|activation>(activebydefault|jdk|(os|property)>(name|family|arch)))
			profiles>profile>(plugin)?repositories>[a-z]+>(id|url|layout|(releases|snapshots)>[a-z]+)`,
	}, {
		tool: Gradle, format: assignments("="),
		places: []string{".gradle/gradle.properties", "$GRADLE_USER_HOME/gradle.properties"},
		inside: []string{".gradle/gradle.properties"},
		keep:   `org\.gradle\.(caching|parallel|daemon|configurationcache|workers\.max) [a-z.]*(repo|mirror)[a-z.]*url`,
	}, {
		tool: Bundler, format: yamlFormat(), prefix: "BUNDLE_",
		places: []string{".bundle/config", "$BUNDLE_USER_CONFIG"}, inside: []string{".bundle/config"},
		keep: "(bundle)?(mirror(all|https?://.*)|jobs|retry|timeout|with|without|forcerubyplatform)",
	}}
}
