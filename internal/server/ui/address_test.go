package ui

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

// viteApp has a module that takes updates, and a route that tells what reached the server.
var viteApp = map[string]string{
	".gitignore": "node_modules\n.vite\n",
	"index.html": `<!doctype html><h1></h1><script type="module" src="/main.js"></script>`,
	"word.js":    `export default "first";`,
	"main.js": `import word from "./word.js";
const show = (text) => { document.querySelector("h1").textContent = text; parent.postMessage(text, "*"); };
show(word);
import.meta.hot.accept("./word.js", (next) => show(next.default));
import.meta.hot.on("vite:ws:disconnect", () => show("away"));`,
	"vite.config.mjs": `let hits = 0;
export default { plugins: [{ name: "probe", configureServer(server) {
	server.middlewares.use("/hit", (_, response) => response.end("hit " + ++hits));
	server.middlewares.use("/cookies", (request, response) => {
		const shared = request.headers.host.split(/[.:]/).slice(2, -1).join(".");
		response.setHeader("Set-Cookie", "served=1; Path=/; Domain=" + shared);
		response.end((request.headers.cookie ?? "").split("; ").sort().join(" "));
	});
} }] };`,
}

// viteRig returns a runtime, and a repository whose service web is Vite with its defaults.
func viteRig(t *testing.T, opts berth.Options) (r *berthtest.Rig, repo string) {
	t.Helper()
	vite := need.Env(t, "BERTH_TEST_VITE")
	repo = gittest.New(t, viteApp)
	gittest.Commit(t, repo, "Add a service", map[string]string{"berth.toml": fmt.Sprintf("[[service]]\nname = 'web'\n"+
		"port = 5173\nrun = 'exec node %s/node_modules/vite/bin/vite.js --port $PORT'", vite)})
	opts.Home = gittest.Dir(t)
	gittest.Write(t, opts.Home, map[string]string{"config.toml": fmt.Sprintf("[sandbox]\nread = [%q]", vite)})
	return berthtest.Open(t, opts), repo
}

func webOf(r *berthtest.Rig, ws *berth.Workspace) string {
	r.TB.Helper()
	got, err := ws.URL(r.Ctx, api.URLRequest{Endpoint: api.Endpoint{Service: "web"}})
	berthtest.Must(r.TB, err)
	return got.URL
}

// reloadsHot has the page take an edit without being loaded again.
func reloadsHot(b *tab, r *berthtest.Rig, ws *berth.Workspace) {
	b.t.Helper()
	b.sees("h1", "first")
	b.eval("window.kept = true")
	// An edit that is made before the page's socket is open would be missed, so it is repeated.
	edits, err := ws.Start(r.Ctx, api.ExecRequest{Argv: []string{"sh", "-c",
		`while :; do echo 'export default "second";' > next; mv next word.js; sleep 1; done`}})
	berthtest.Must(b.t, err)
	b.until(`$("h1").textContent === "second" && window.kept`)
	_, err = ws.Kill(r.Ctx, api.KillRequest{Handle: edits.Handle})
	berthtest.Must(b.t, err)
}

func TestRealViteReloadsHotAtALastingURL(t *testing.T) {
	r, repo := viteRig(t, berth.Options{})
	b, ws := newTab(t), r.New(repo, "fix")
	address := webOf(r, ws)
	berthtest.Must(t, ws.Stop(r.Ctx))
	b.open(address)
	reloadsHot(b, r, ws)

	// The open page does not undo a stop, and comes back by itself after the next start.
	berthtest.Must(t, ws.Stop(r.Ctx))
	b.sees("h1", "away")
	if got := b.eval(`fetch("/").then((r) => r.status)`); got != "503" || r.Info(ws).Live {
		t.Errorf("a request in the background got %s", got)
	}
	r.Sh(ws, "true")
	b.until(`$("h1").textContent === "second" && !window.kept`)
}

func TestRealViteReloadsHotInAPreviewThatAnotherSiteFrames(t *testing.T) {
	front := httptest.NewUnstartedServer(nil)
	_, port, _ := net.SplitHostPort(front.Listener.Addr().String())
	// Under TLS the server is given its own name, as it is for any domain but localhost.
	r, repo := viteRig(t, berth.Options{Previews: &url.URL{Scheme: "https", Host: "preview.localhost:" + port}})
	front.Config.Handler = r.PreviewHandler(nil)
	front.StartTLS()
	t.Cleanup(front.Close)
	b, ws := newTab(t), r.New(repo, "fix")
	b.do("Security.setIgnoreCertificateErrors", params{"ignore": true})
	address := webOf(r, ws)
	berthtest.Must(t, ws.Stop(r.Ctx))

	platform := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><script>onmessage = (e) => document.title = e.data</script><iframe src=%q>`,
			address)
	}))
	defer platform.Close()
	b.open(platform.URL)
	b.until(`document.title === "first"`)
	b.open(address)
	reloadsHot(b, r, ws)
}

func TestRealChromiumKeepsWorkspacesAndOtherSitesApart(t *testing.T) {
	r, repo := viteRig(t, berth.Options{})
	b, one, two := newTab(t), r.New(repo, "one"), r.New(repo, "two")
	first, second := webOf(r, one), webOf(r, two)
	is := func(expression, want string) {
		t.Helper()
		if got := b.eval(expression); got != want {
			t.Errorf("%s is %s, want %s", expression, got, want)
		}
	}
	const cookies = `fetch("/cookies/x").then((r) => r.text())`

	b.open(first)
	b.sees("h1", "first")
	is(`["a=1; path=/", "b=1; path=/cookies", "c=1; path=/; secure; partitioned", "=d=1; path=/", "=e; path=/"]
		.map((c) => document.cookie = c + "; domain=" + location.hostname.split(".").slice(2).join("."))
		&& document.cookie.includes("a=1")`, "true")
	b.open(second)
	b.until(`location.href === "` + second + `" && $("h1").textContent`)
	b.eval(`document.cookie = "mine=1"`)
	is(cookies, `"mine=1"`)
	is(cookies, `"mine=1 served=1"`)
	b.open(first)
	b.until(`location.href === "` + first + `" && $("h1").textContent`)
	is("document.cookie", `""`)

	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<!doctype html><h1>another site</h1>")
	}))
	defer other.Close()
	berthtest.Must(t, two.Stop(r.Ctx))
	hit := second + "hit"
	for _, page := range []string{first, other.URL + "/"} {
		b.open(page)
		b.until(`location.href === "` + page + `" && $("h1").textContent`)
		is(strings.ReplaceAll(`Promise.allSettled([
			fetch("HIT", {method: "POST", mode: "no-cors"}),
			...["img", "iframe"].map((tag) => new Promise((done) => document.body.append(Object.assign(
				document.createElement(tag),
				{referrerPolicy: "no-referrer", src: "HIT", onload: done, onerror: done})))),
			new Promise((done) => new WebSocket("HIT".replace("http", "ws")).onclose = done),
		]).then((all) => all.length)`, "HIT", hit), "4")
		b.eval(fmt.Sprintf("location.href = %q", hit))
		b.sees("h1", "Open this workspace?")
		if r.Info(two).Live {
			t.Fatalf("%s started the workspace", page)
		}
	}
	b.eval(`$("a").click()`)
	b.sees("body", "hit 1")

	direct := "http://" + r.Info(two).Services[0].Address + "/hit"
	is(fmt.Sprintf(`fetch(%q, {method: "POST", mode: "no-cors"}).then(() => "sent", () => "dropped")`,
		direct), `"dropped"`)
	b.open(direct)
	b.sees("body", "hit 2")
}
