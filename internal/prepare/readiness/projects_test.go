package readiness_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config/infer"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/git"
)

// onHost runs a script in the user's checkout, with no registry to reach.
func (w *world) onHost(script string) string {
	w.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = w.repo
	cmd.Env = append(gittest.Env(), "PATH=/usr/bin:/bin:"+os.Getenv("PATH"), "HOME="+w.t.TempDir(), "PIP_NO_INDEX=1",
		"PIP_DISABLE_PIP_VERSION_CHECK=1")
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestNpmMonorepoResolvesInsideTheWorkspace(t *testing.T) {
	need.Env(t, "BERTH_TEST_LONG")
	need.Program(t, "npm")
	w := start(t, "",
		".npmrc", "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n",
		"package.json",
		`{"name": "shop", "workspaces": ["packages/*"], "dependencies": {"pad": "file:vendor/pad-1.0.0.tgz"}, "scripts": {"test": "shop"}}`,
		"packages/lib/package.json", `{"name": "@shop/lib", "version": "1.0.0"}`,
		"packages/lib/index.js", `module.exports = "checkout " + require("pad")`,
		"packages/app/package.json",
		`{"name": "@shop/app", "version": "1.0.0", "bin": {"shop": "cli.js"}, "dependencies": {"@shop/lib": "*", "pad": "file:../../vendor/pad-2.0.0.tgz"}}`,
		"packages/app/cli.js", "#!/usr/bin/env node\nconsole.log(require('@shop/lib'), require('pad'))",
	)
	w.onHost(`mkdir vendor; for v in 1 2; do
		mkdir package; echo "{\"name\": \"pad\", \"version\": \"$v.0.0\"}" > package/package.json
		echo "module.exports = $v" > package/index.js
		tar czf vendor/pad-$v.0.0.tgz package; rm -r package
	done; git rm -q berth.toml; npm install; git add -A; git commit -qm install`)
	const edit = "sed -i.bak s/checkout/workspace/ packages/lib/index.js; node_modules/.bin/shop"

	carried := w.makeReady("carried")
	equal(t, "notes beside the one on having no contract", len(w.Info(carried).Notes), 1)
	equal(t, "carried", w.Sh(carried, edit), "workspace 1 2")
	equal(t, "the checkout", w.onHost("node_modules/.bin/shop"), "checkout 1 2")

	source, err := git.Discover(w.Ctx, w.repo)
	berthtest.Must(t, err)
	draft, err := infer.Shared(w.Ctx, infer.Checkout{Root: source.Root, Git: source.Git()})
	berthtest.Must(t, err)
	_, err = draft.Write(false)
	berthtest.Must(t, err)
	equal(t, "npm ci", outline(w.proof(w.makeReady("installed"))), "ready: setup=0")
	cached := w.makeReady("cached")
	equal(t, "from the cache", outline(w.proof(cached)), "ready: setup=0*")
	equal(t, "cached", w.Sh(cached, edit), "workspace 1 2")
	equal(t, "npm test", outline(w.validate(cached)), "ready: validate=0")

	w.onHost(
		`rm berth.toml; sed -i.bak 's/"version": "2.0.0"/"version": "2.1.0"/' package-lock.json; git commit -qam upgrade`)
	contains(t, strings.Join(w.Info(w.make("stale")).Notes, "\n"), "does not match the lock file package-lock.json",
		"pad is 2.0.0, not 2.1.0")
}

func TestEditableInstallImportsFromTheWorkspace(t *testing.T) {
	t.Parallel()
	need.Env(t, "BERTH_TEST_LONG")
	// setuptools installs the first layout as a path, and the second as a finder.
	for _, dir := range []string{"src/shop", "shop"} {
		t.Run(dir, func(t *testing.T) {
			w := start(t, "", ".gitignore", ".venv\n*.egg-info\n__pycache__\n",
				"pyproject.toml", "[build-system]\nbuild-backend = 'setuptools.build_meta'\nrequires = []\n"+
					"[project]\nname = 'shop'\nversion = '1'\nscripts.shop = 'shop:main'\n",
				dir+"/__init__.py", "def main(): print('checkout')\n")
			if w.onHost("python3 -c 'import ensurepip, setuptools, wheel' 2>&1 || true") != "" {
				need.Skip(t, "needs python3 with venv, setuptools and wheel")
			}
			w.onHost("python3 -m venv --system-site-packages --without-pip .venv; " +
				".venv/bin/python -m pip install -q --no-build-isolation -e .; .venv/bin/shop")
			const run = `cd; "$OLDPWD/.venv/bin/shop"; . "$OLDPWD/.venv/bin/activate"; python -c 'import shop; shop.main()'`

			ws := w.makeReady("a")
			contains(t, w.proof(ws).Steps[0].Output, "shop imports from "+ws.Path())
			w.Sh(ws, "sed -i.bak s/checkout/in-a-tree/ "+dir+"/__init__.py")
			equal(t, "the workspace", w.Sh(ws, run), "in-a-tree\nin-a-tree")
			equal(t, "files that name the checkout", w.Sh(ws, "grep -rlI "+w.repo+" .venv || true"), "")
			fork := w.fork(ws, "b")
			w.Sh(fork, "sed -i.bak s/in-a-tree/forked/ "+dir+"/__init__.py")
			equal(t, "a fork", w.Sh(fork, run), "forked\nforked")
			equal(t, "the checkout", w.onHost(".venv/bin/shop"), "checkout")

			w.Sh(ws, "echo 'import sys; sys.path.append(\""+w.repo+"\")' > $(echo .venv/lib/*/site-packages)/back.pth")
			equal(t, "with a way back", outline(w.ready(ws, api.ReadyRequest{})), "failed: check=1")
		})
	}
}

func TestPostgreSQLGivesEachWorkspaceItsOwnDataOnOnePort(t *testing.T) {
	need.Env(t, "BERTH_TEST_LONG")
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(installed) == 0 {
		installed = []string{need.Program(t, "initdb")}
	}
	w := start(t, `
validate = ["test $(psql -Atc 'select count(*) from items') = 2 && psql -c \"insert into items values ('test')\""]
[env]
PGHOST = "localhost"
PGUSER = "postgres"
[[service]]
name = "db"
run = """
[ -d ~/pg ] || initdb -U postgres -A trust --no-sync ~/pg
exec postgres -D ~/pg -k '' -F
"""
port = 5432
port_env = "PGPORT"
health = "pg_isready"
[data]
clone = "psql -1qf golden.sql && echo loaded"
migrate = "sh migrate"
skew_check = "test $(psql -Atc 'select count(*) from applied') = $(ls migrations | wc -l)"
reset = "psql -1qc 'drop table items, applied' -f golden.sql && sh migrate"
reset_between_rounds = true
`,
		"golden.sql", "create table items (name text); insert into items values ('a'), ('b'); "+
			"create table applied (file text);",
		"migrations/1.sql", "alter table items add price int;",
		"migrate", `for f in migrations/*; do
			[ -n "$(psql -Atc "select 1 from applied where file = '$f'")" ] ||
				psql -1q -v ON_ERROR_STOP=1 -f $f -c "insert into applied values ('$f')" || exit
		done`,
	)
	w.setEnv("PATH=" + filepath.Dir(installed[0]) + ":/usr/bin:/bin")
	a, b := w.makeReady("a"), w.makeReady("b")
	rows := func(ws *berth.Workspace) string {
		return w.Sh(ws, "psql -Atc 'select count(*), count(price) from items'")
	}
	equal(t, "steps", outline(w.proof(a)), "ready: service=0 clone=0 migrate=0 skew_check=0")
	equal(t, "ports", [2]int{w.service(a).Port, w.service(b).Port}, [2]int{5432, 5432})
	w.Sh(a, `psql -c "insert into items values ('mine', 1)"`)
	equal(t, "rows", rows(a)+" "+rows(b), "3|1 2|0")
	address := strings.TrimPrefix(w.service(a).URL, "http://")
	equal(t, "from the host",
		w.onHost(filepath.Dir(installed[0])+"/psql postgres://postgres@"+address+" -Atc 'select count(*) from items'"),
		"3")

	berthtest.Must(t, a.Stop(w.Ctx))
	equal(t, "after a resume", rows(a), "3|1")

	w.Sh(a, "echo 'alter table items add colour text' > migrations/2.sql")
	equal(t, "a new migration", outline(w.ready(a, api.ReadyRequest{})),
		"ready: service=0 clone=0* migrate=0 skew_check=0")
	w.Sh(a, "psql -c 'select colour from items'; rm migrations/2.sql")
	skewed := w.ready(a, api.ReadyRequest{})
	equal(t, "data ahead of the code", outline(skewed), "data_skew: service=0 clone=0* migrate=0 skew_check=1")
	contains(t, skewed.Steps[3].Hint, "reset hook", "berth ready a --reset")
	equal(t, "reset", w.ready(a, api.ReadyRequest{Reset: true}).Outcome, api.OutcomeReady)
	equal(t, "rows after it", rows(a), "2|0")

	for range 2 {
		equal(t, "a round", outline(w.validate(b)), "ready: reset=0 validate=0")
	}
}
