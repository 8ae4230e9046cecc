package infer_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/infer"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/git"
)

type files = map[string]string

// checkout takes a name that starts with ~/ to be in the user's home. No package
// manager is on its PATH but those that the files put in ~/bin.
func checkout(t *testing.T, all files, env ...string) (context.Context, infer.Checkout) {
	t.Helper()
	home, tracked := gittest.Dir(t), files{".gitignore": "node_modules/\n.venv/\n"}
	for name, text := range all {
		if name, ok := strings.CutPrefix(name, "~/"); ok {
			gittest.Write(t, home, files{name: text})
			berthtest.Must(t, os.Chmod(filepath.Join(home, name), 0o755))
		} else {
			tracked[name] = text
		}
	}
	repo, err := git.Discover(caller.WithEnv(t.Context(), gittest.Env()), gittest.New(t, tracked))
	berthtest.Must(t, err)
	berthtest.Must(t, os.MkdirAll(home+"/bin", 0o755))
	berthtest.Must(t, os.Symlink(need.Program(t, "git"), home+"/bin/git"))
	env = append(append(gittest.Env(), "HOME="+home, "PATH="+home+"/bin"), env...)
	return caller.WithEnv(t.Context(), env), infer.Checkout{Root: repo.Root, GitDir: repo.GitDir, Git: repo.Git()}
}

func draft(t *testing.T, all files, env ...string) (infer.Draft, error) {
	t.Helper()
	return infer.Shared(checkout(t, all, env...))
}

func prints(text string) string { return "#!/bin/sh\necho '" + text + "'\n" }

func steps(d infer.Draft) (text string) {
	for _, s := range d.Contract.Setup {
		text += fmt.Sprintf("%s%s %v %v;", s.Dir, s.Run, s.Inputs, s.Outputs)
	}
	return text
}

func TestEachProjectGivesItsStepsAndRegistries(t *testing.T) {
	const (
		manifest = `{"scripts": {"test": "node t.js"}, "dependencies": {"a": "1"}}`
		npmrc    = "registry = https://js.example.com/\r\n"
		venv     = "python3 -m venv .venv && .venv/bin/pip install --no-input "
	)
	pip := prints("https://py.example.com/simple https://files.example.com")
	for name, c := range map[string]struct {
		files                  files
		steps, validate, hosts string
	}{
		"npm": {
			files{"package.json": "\ufeff" + manifest, "package-lock.json": "{}", "~/.npmrc": npmrc},
			"npm ci [package.json package-lock.json] [node_modules];", "npm test", "js.example.com:443",
		},
		"npm with no lock file": {
			files{"package.json": manifest, "~/bin/npm": prints("https://usual.example.com/")},
			"npm install --no-package-lock [package.json] [node_modules];", "npm test", "usual.example.com:443",
		},
		"npm beside another's old lock file": {
			files{"package.json": `{"packageManager": "npm@11"}`, "package-lock.json": "{}", "yarn.lock": ""},
			"npm ci [package.json package-lock.json yarn.lock] [node_modules];", "", "",
		},
		"pnpm monorepo": {
			files{
				"package.json": manifest, "pnpm-lock.yaml": "", "patches/a.patch": "",
				"pnpm-workspace.yaml": "packages: ['./apps/*', '!apps/old', 'none/*', '[']", "site/package.json": "{}",
				"apps/web/package.json": manifest, "~/.config/pnpm/config.yaml": "registry: https://js.example.com",
			},
			"pnpm install --frozen-lockfile [package.json pnpm-lock.yaml pnpm-workspace.yaml patches " +
				"apps/*/package.json] [node_modules apps/*/node_modules];",
			"pnpm test", "js.example.com:443",
		},
		"yarn 1 monorepo": {
			files{"package.json": `{"workspaces": {"packages": ["a"]}}`, "yarn.lock": "", "a/package.json": "{}"},
			"yarn install --frozen-lockfile [package.json yarn.lock a/package.json] [node_modules a/node_modules];",
			"", "",
		},
		"yarn without node_modules": {
			files{
				"package.json": manifest, "yarn.lock": "__metadata:\n", "~/.npmrc": npmrc,
				"~/.yarnrc.yml": `npmRegistryServer: "https://js.example.com:8443"`,
			},
			"yarn install --immutable [] [];", "yarn test", "js.example.com:8443",
		},
		"bun": {
			files{"package.json": manifest, "bun.lock": "", "bunfig.toml": `registry = "https://js.example.com"`},
			"bun install --frozen-lockfile [package.json bun.lock bunfig.toml] [node_modules];",
			"bun run test", "js.example.com:443",
		},
		"uv": {
			files{
				"uv.lock": "name = \"pytest\"\nsource = { registry = \"https://py.example.com/simple\" }\n" +
					`wheels = [{ url = "https://files.example.com/a.whl" }]`,
				"pyproject.toml": "[project.optional-dependencies]\r\na = [\r\n \"b\",\r\n]\r\ntest = []\r\n" +
					"[x]\r\ndev = 1",
			},
			"uv sync --frozen --inexact --extra test [] [];", "uv run --frozen python -m pytest",
			"py.example.com:443 files.example.com:443",
		},
		"pip": {
			files{"requirements.txt": "pytest==8\n", "~/bin/python3": pip},
			venv + "-r requirements.txt [requirements.txt] [.venv];", ".venv/bin/python -m pytest",
			"py.example.com:443 files.example.com:443",
		},
		"pip with a package": {
			files{
				"pyproject.toml": "[build-system]\n", "tests/test_a.py": "", "~/bin/python3": pip,
				"~/.config/pip/pip.conf": "[global]\nindex_url: http://mirror.example.com/simple\n",
			},
			venv + "-e . [pyproject.toml] [.venv];", ".venv/bin/python -m unittest discover -s tests",
			"mirror.example.com:80",
		},
		"poetry": {
			files{"poetry.lock": `name = "pytest"`, "pyproject.toml": "[project]", "~/bin/python3": pip},
			"poetry install --no-interaction [] [];", "poetry run python -m pytest",
			"py.example.com:443 files.example.com:443",
		},
		"go with private modules": {
			files{
				"go.mod": "module m\nrequire (\n\tgit.example.com/us/a v1.0.0\n\texample.org/b v1.0.0\n)\n", "a.go": "",
				"~/bin/go": prints(`{"GOPROXY": "https://go.example.com,direct", "GOSUMDB": "sum.example.com+key", ` +
					`"GONOPROXY": "*.example.com/us"}`),
			},
			"go mod download [go.mod] [];", "go test ./...",
			"go.example.com:443 sum.example.com:443 git.example.com:443",
		},
		"cargo": {
			files{
				"Cargo.toml": "", "Cargo.lock": "", "crates/a/Cargo.toml": "",
				"~/.cargo/config.toml": "[source.m]\n" +
					"registry = \"sparse+https://rs.example.com/\"\n",
				"~/.cargo/registry/index/rs.example.com-12/config.json":    `{"dl": "https://dl.example.com/{crate}"}`,
				"~/.cargo/registry/index/other.example.com-34/config.json": `{"dl": "https://other.example.com"}`,
			},
			"cargo fetch --locked [Cargo.lock Cargo.toml] [];", "cargo test --locked --workspace",
			"rs.example.com:443 dl.example.com:443",
		},
		"maven": {
			files{
				"pom.xml": "<url>https://site.example.com</url>", "mvnw": "",
				"a/pom.xml": "<repositories><url>https://own.example.com/m</url></repositories>",
				"~/bin/mvn": prints(
					"Cannot access central (https://m.example.com/2) in offline mode; https://help.example.com"),
			},
			"sh ./mvnw --batch-mode --quiet test-compile [] [];", "sh ./mvnw --batch-mode test",
			"own.example.com:443 m.example.com:443",
		},
		"gradle": {
			files{
				"build.gradle.kts": "plugins { java }\n" +
					"repositories { maven { url = uri(\"https://own.example.com\") } }",
				"gradle/wrapper/gradle-wrapper.properties": `distributionUrl=https\://dist.example.com/g.zip`,
			},
			"gradle --no-daemon --quiet testClasses [] [];", "gradle --no-daemon test",
			"own.example.com:443 dist.example.com:443",
		},
		"bundler": {
			files{"Gemfile": "source 'https://gems.example.com'\n", "spec/a_spec.rb": ""},
			"bundle check || bundle install [] [];", "bundle exec rspec", "gems.example.com:443",
		},
		"projects side by side": {
			files{
				"apps/my web/package.json": manifest, "api/Gemfile": "", "examples/a/package.json": manifest,
				"api/go.mod": "", "api/tools/go.mod": "", "api/tools/a.go": "",
			},
			"apibundle check || bundle install [] [];apps/my webnpm install --no-package-lock " +
				"[apps/my web/package.json] [apps/my web/node_modules];",
			"cd ./api && go test ./...|cd ./api/tools && go test ./...|cd './apps/my web' && npm test", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, err := draft(t, c.files)
			berthtest.Must(t, err)
			got := []string{
				steps(d), strings.Join(d.Contract.Validate, "|"), strings.Join(d.Contract.Sandbox.Hosts, " "),
			}
			if want := []string{c.steps, c.validate, c.hosts}; !slices.Equal(got, want) {
				t.Errorf("got  %q\nwant %q", got, want)
			}
		})
	}
}

func TestAskingGoStartsNoHelper(t *testing.T) {
	home := gittest.Dir(t)
	d, err := draft(t, files{"go.mod": "module m\nrequire x v1.0.0\n"}, "HOME="+home, "PATH="+os.Getenv("PATH"))
	berthtest.Must(t, err)
	if len(d.Contract.Sandbox.Hosts) == 0 {
		t.Fatalf("go was not asked for its registry: %v", d.Notes)
	}
	if tokens, err := doublestar.FilepathGlob(home + "/**/upload.token"); err != nil || len(tokens) > 0 {
		t.Errorf("go started its telemetry helper: %v %v", tokens, err)
	}
}

func TestAToolThatPrintsNoRegistryIsOverheard(t *testing.T) {
	tool := "#!" + need.Program(t, "bash") + `
exec 3<>/dev/tcp/127.0.0.1/${HTTPS_PROXY##*:}
printf 'CONNECT index.example.com:443 HTTP/1.1\r\n\r\n' >&3
read -r <&3
`
	d, err := draft(t, files{"Cargo.toml": "", "~/bin/cargo": tool})
	berthtest.Must(t, err)
	if got := d.Contract.Sandbox.Hosts; !slices.Equal(got, []string{"index.example.com:443"}) {
		t.Errorf("got %q", got)
	}
}

func TestAPersonalDraftKeepsWhatCannotBeInstalledAgain(t *testing.T) {
	const login = "registry=https://js.example.com/\n//js.example.com/:_authToken="
	for name, c := range map[string]struct {
		files   files
		carried bool
	}{
		"locked":   {files{"package-lock.json": "{}"}, false},
		"unpinned": {files{}, true},
		"private":  {files{"package-lock.json": "{}", "~/.npmrc": login + "${UNSET}"}, true},
		"lent":     {files{"package-lock.json": "{}", "~/.npmrc": login + "hunter2"}, false},
	} {
		c.files["package.json"] = `{"dependencies": {"a": "1"}}`
		ctx, source := checkout(t, c.files)
		gittest.Write(t, source.Root, files{"node_modules/a/index.js": ""})
		d, err := infer.Personal(ctx, source, infer.Basis{})
		berthtest.Must(t, err)
		if carried := len(d.Contract.Outputs(".")) == 0; carried != c.carried {
			t.Errorf("%s: %s", name, steps(d))
		}
	}
}

func TestADraftIsOutOfDateWhenWhatItWasDrawnFromChanges(t *testing.T) {
	for name, outdates := range map[string]bool{
		"web/index.js": false, "web/package.json": true, "web/pnpm-lock.yaml": true, "api/go.mod": true,
	} {
		ctx, source := checkout(t, files{"web/package.json": "{}", "web/index.js": ""})
		d, err := infer.Personal(ctx, source, infer.Basis{})
		berthtest.Must(t, err)
		gittest.Write(t, source.Root, files{name: "{ }"})
		if d.Basis.Holds(source.Root, caller.Env(ctx)) == outdates {
			t.Errorf("writing %s: want outdated %t", name, outdates)
		}
	}
}

func TestCommittingALockFileChangesTheDraftWithoutAskingAgain(t *testing.T) {
	ctx, source := checkout(t, files{
		"a}/package.json": `{"dependencies": {"a": "1"}}`, "~/bin/npm": prints("https://js.example.com"),
	})
	gittest.Write(t, source.Root, files{"a}/package-lock.json": "{}"})
	before, err := infer.Personal(ctx, source, infer.Basis{})
	berthtest.Must(t, err)
	gittest.Commit(t, source.Root, "Lock", nil)
	berthtest.Must(t, os.Remove(caller.Env(ctx).Get("HOME")+"/bin/npm"))
	after, err := infer.Personal(ctx, source, before.Basis)
	berthtest.Must(t, err)
	if before.Basis.Holds(source.Root, caller.Env(ctx)) || strings.Contains(steps(before), "npm ci") ||
		!strings.Contains(steps(after), "npm ci") || len(after.Contract.Sandbox.Hosts) != 1 {
		t.Errorf("before:\n%s\nafter:\n%s", before.Text, after.Text)
	}
}

func TestCredentialsStayOutOfTheContract(t *testing.T) {
	d, err := draft(t, files{
		"package.json": "{}", "package-lock.json": "{}", ".npmrc": "//js.example.com/:_authToken=${NPM_TOKEN}\n",
		"~/.npmrc": "registry=https://me:hunter2@js.example.com/\n//js.example.com/:_authToken=hunter2\n",
	})
	berthtest.Must(t, err)
	if strings.Contains(d.Text+fmt.Sprint(d.Notes), "hunter2") || fmt.Sprint(d.Contract.Secrets) != "[NPM_TOKEN]" {
		t.Errorf("got\n%s%v", d.Text, d.Notes)
	}
}

func TestDevcontainerReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = `{
"image": "node:22", // a comment
"initializeCommand": "touch on-the-host",
"postCreateCommand": {"b": "echo third", "a": ["echo", "it's last"]},
"updateContentCommand": ["echo", "$second"],
"onCreateCommand": "echo first",
"remoteEnv": {"TOKEN": "${localEnv:TOKEN}", "DATA": "${containerWorkspaceFolder}/data"},
}`
	for name, text := range map[string]string{
		"clean": clean, "CRLF and a BOM": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"spaces": strings.NewReplacer(`"node:22"`, `" node:22 "`, `"echo first"`, `"  echo first "`).Replace(clean) +
			" // the end",
	} {
		d, err := draft(t, files{".devcontainer/devcontainer.json": text})
		berthtest.Must(t, err)
		c := d.Contract
		if steps(d) != `echo first [] [];echo '$second' [] [];echo third [] [];echo 'it'\''s last' [] [];` ||
			c.Container.Image != "node:22" ||
			fmt.Sprint(c.Secrets) != "[TOKEN]" || !maps.Equal(c.Env, files{"DATA": "${PWD}/data"}) ||
			!strings.Contains(fmt.Sprint(d.Notes), "never runs") {
			t.Errorf("%s gave\n%s%v", name, d.Text, d.Notes)
		}
	}
}

func TestBrokenSourceIsNamed(t *testing.T) {
	for name, all := range map[string]files{
		".devcontainer.json": {".devcontainer.json": `{"postCreateCommand": 7}`},
		"package.json": {
			"package.json": "{", "package-lock.json": "{}", "~/.npmrc": "registry=https://js.example.com",
		},
	} {
		_, err := draft(t, all)
		if f := berthtest.Fails(t, err, fault.Invalid); !strings.Contains(f.Message, name) {
			t.Errorf("%q does not name %s", f.Message, name)
		}
	}
}

func TestARegistryInAnIgnoredFileKeepsTheDefaultClosed(t *testing.T) {
	ctx, source := checkout(t, files{
		"package.json": `{"dependencies": {"a": "1"}}`, ".gitignore": ".npmrc\nnode_modules\n",
		"~/bin/npm": prints("https://public.example.com"),
	})
	gittest.Write(t, source.Root, files{".npmrc": "registry=https://me:hunter2@ours.example.com/\n"})
	d, err := infer.Personal(ctx, source, infer.Basis{})
	berthtest.Must(t, err)
	if fmt.Sprint(d.Contract.Sandbox.Hosts) != "[ours.example.com:443]" || len(d.Notes) != 1 ||
		strings.Contains(fmt.Sprint(d), "hunter2") {
		t.Errorf("got %v", d)
	}
}
