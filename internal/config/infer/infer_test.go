package infer_test

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/cli/scaffold"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

type files = map[string]string

// draft takes a name that starts with ~/ to be in the user's home.
func draft(t *testing.T, all files, env ...string) (scaffold.Draft, error) {
	t.Helper()
	home, tracked := gittest.Dir(t), files{".gitignore": "node_modules/\n.venv/\n"}
	for name, text := range all {
		if name, ok := strings.CutPrefix(name, "~/"); ok {
			gittest.Write(t, home, files{name: text})
		} else {
			tracked[name] = text
		}
	}
	env = append(append(gittest.Env(), "HOME="+home), env...)
	return scaffold.New(caller.WithEnv(t.Context(), env), gittest.New(t, tracked))
}

func steps(d scaffold.Draft) (text string) {
	for _, s := range d.Contract.Setup {
		text += fmt.Sprintf("%s%s %v %v;", s.Dir, s.Run, s.Inputs, s.Outputs)
	}
	return text
}

func TestEachLockFileGivesItsStepsAndTheUsersRegistry(t *testing.T) {
	const manifest, npmrc = `{"scripts": {"test": "node t.js"}}`, "registry = https://js.example.com/\r\n"
	for name, c := range map[string]struct {
		files                 files
		env                   []string
		steps, validate, host string
	}{
		"go": {
			files{
				"go.mod": "module m\nrequire x v1.0.0\n", "go.sum": "",
			}, []string{"GOPROXY=https://go.example.com,direct"},
			"go mod download [go.mod go.sum] [];", "go test ./...", "go.example.com:443",
		},
		"npm": {
			files{"package.json": "\ufeff" + manifest, "package-lock.json": "{}", "~/.npmrc": npmrc}, nil,
			"npm ci [package.json package-lock.json] [node_modules];", "npm test", "js.example.com:443",
		},
		"pnpm monorepo": {
			files{
				"package.json": manifest, "pnpm-lock.yaml": "", "pnpm-workspace.yaml": "",
				"apps/web/package.json": "{}", "~/.npmrc": npmrc,
			}, nil,
			"pnpm install --frozen-lockfile [package.json pnpm-lock.yaml pnpm-workspace.yaml apps/*/package.json] " +
				"[node_modules apps/*/node_modules];",
			"pnpm test", "js.example.com:443",
		},
		"yarn without node_modules": {
			files{
				"package.json": manifest, "yarn.lock": "__metadata:\n",
				"~/.yarnrc.yml": `npmRegistryServer: "https://js.example.com:8443"`,
			}, nil,
			"yarn install --immutable [package.json yarn.lock] [];", "yarn test", "js.example.com:8443",
		},
		"uv": {
			files{"uv.lock": "name = \"pytest\"\nsource = { registry = \"https://py.example.com/simple\" }\n"}, nil,
			"uv sync --frozen [uv.lock] [];", "uv run --frozen pytest", "py.example.com:443",
		},
		"pip": {
			files{
				"requirements.txt":       "pytest==8\n",
				"~/.config/pip/pip.conf": "[global]\nindex-url = http://py.example.com/simple\n",
			}, nil,
			"python3 -m venv .venv && .venv/bin/pip install -r requirements.txt [requirements*.txt] [.venv];",
			".venv/bin/python -m pytest", "py.example.com:80",
		},
		"cargo": {
			files{
				"Cargo.lock": `source = "x"`, ".cargo/config.toml": "[source.crates-io]\nreplace-with = \"m\"\n" +
					"[source.m]\nregistry = \"sparse+https://rs.example.com/\"\n",
			}, nil,
			"cargo fetch --locked [Cargo.lock] [];", "cargo test --locked", "rs.example.com:443",
		},
	} {
		t.Run(name, func(t *testing.T) {
			d, err := draft(t, c.files, c.env...)
			berthtest.Must(t, err)
			got, want := fmt.Sprint(steps(d), d.Contract.Validate, d.Contract.Sandbox.Hosts), fmt.Sprint(c.steps,
				[]string{c.validate}, []string{c.host})
			if got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		})
	}
}

func TestAskingGoStartsNoHelper(t *testing.T) {
	home := gittest.Dir(t)
	d, err := draft(t, files{"go.mod": "module m\nrequire x v1.0.0\n", "go.sum": ""}, "HOME="+home)
	berthtest.Must(t, err)
	if len(d.Contract.Sandbox.Hosts) == 0 {
		t.Fatalf("go was not asked for its registry: %v", d.Notes)
	}
	// Go takes this token just before it starts the helper.
	if tokens, err := doublestar.Glob(os.DirFS(home), "**/upload.token"); err != nil || len(tokens) > 0 {
		t.Errorf("go started its telemetry helper: %v %v", tokens, err)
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
