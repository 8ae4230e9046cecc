package ui

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestALongFileHidesNoOther(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "seq 120000 > a; head -c 3000000 /dev/zero | tr '\\0' x > b; echo last > c")
	at := "workspaces/" + ws.ID() + "/diff"
	files := ask[comparison](s, "GET", at).Files
	if a := files[0]; a.Added != 120000 || a.Cut != 120001-fileLines || !strings.HasSuffix(a.Patch, "\n+1999\n") {
		t.Errorf("the long file has %d lines, %d cut, and %d bytes", a.Added, a.Cut, len(a.Patch))
	}
	if len(files[1].Patch) > 2*lineBytes || !strings.HasSuffix(files[2].Patch, "\n+last\n") {
		t.Errorf("the long line has %d bytes, and the last file is %+v", len(files[1].Patch), files[2])
	}
	if files = ask[comparison](s, "GET", at+"?path=a").Files; len(files) != 1 || files[0].Cut != 120001-wholeLines {
		t.Errorf("asked for one file, there are %d, with %d lines cut", len(files), files[0].Cut)
	}
}

func TestEachFileGetsItsOwnLines(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const moved = "one\ntwo\nthree\nfour\nfive\nsix\nseven\n"
	gittest.Commit(t, s.repo, "Add a file", map[string]string{"old name": moved})
	other := gittest.New(t, map[string]string{"old name": moved})
	for i, repos := range [][]string{nil, {other}} {
		ws, err := s.Create(s.Ctx, api.CreateRequest{Dir: s.repo, Name: fmt.Sprint("fix", i), Repos: repos})
		berthtest.Must(t, err)
		tree, want := s.Info(ws).Repos[0].Path, map[string]string{}
		berthtest.Must(t, os.Remove(filepath.Join(tree, "old name")))
		prefix := strings.TrimPrefix(tree+"/", ws.Path()+"/")
		for n, name := range []string{"a b/c", "\"quoted\"", "tab\tand\nline", "grüß", "`x`", "new é"} {
			want[prefix+name] = fmt.Sprintf("diff --git a/z b/z %d\n", n)
			gittest.Write(t, tree, map[string]string{name: want[prefix+name]})
		}
		gittest.Write(t, tree, map[string]string{"new é": moved + "x\n"})
		want[prefix+"new é"] = "x\n"
		files := ask[comparison](s, "GET", "workspaces/"+ws.ID()+"/diff").Files
		for _, f := range files {
			if want[f.Path] == "" || !strings.HasSuffix(f.Patch, "\n+"+want[f.Path]) {
				t.Errorf("%q has the patch\n%s", f.Path, f.Patch)
			}
		}
		if len(files) != len(want) {
			t.Errorf("there are %d files, want %d", len(files), len(want))
		}
	}
}

func (b *tab) reload() {
	b.t.Helper()
	b.eval("window.stale = true")
	b.do("Page.reload", nil)
	b.until("!window.stale")
}

func TestALongDiffSaysWhereItIsCut(t *testing.T) {
	b, s := newTab(t), newSite(t)
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "seq -f 'line %g' 60000 > long; echo after > next; truncate -s 101M video")
	b.open(s.url + "#/" + ws.ID())
	b.sees(`[data-path="next"] .line`, "+after")
	b.sees(`[data-path="long"] .lines + .cut-off`, "58,001 more lines")
	b.sees(`[data-path="video"] .notice`, "larger than checkpoints.max_file_size")
	b.click(".opener", "3 files")
	b.screenshot("files")
	b.click(".index button", "next")
	b.until(`$(".cut-off").checkVisibility() && $("#content").scrollTop > 30000`)
	b.screenshot("cut")

	b.click(".cut-off button", "Show more")
	b.until(`$$('[data-path="long"] .line.add').length === 60000 && !$(".cut-off")`)
	const middle = `$('.line[data-new="30000"]')`
	b.until(`!` + middle + `.checkVisibility({contentVisibilityAuto: true})`) // so it costs no layout
	s.Sh(ws, "echo more >> next")
	b.sees(`[data-path="next"] .line`, "+more")
	b.until(`!$(".cut-off")`)
}

const before = `package shop

/* A price is
   in cents. */
func total(prices []int) int {
	sum := 0
	for _, price := range prices {
		sum -= price
	}
	return sum
}
`

func TestADiffHasColoursAndTwoLayouts(t *testing.T) {
	b, s := newTab(t), newSite(t)
	gittest.Commit(t, s.repo, "Add a sum", map[string]string{"shop.go": before})
	ws := s.New(s.repo, "fix")
	gittest.Write(t, ws.Path(), map[string]string{
		"shop.go": strings.Replace(before, "sum -= price", "log(\"<b>&amp;\")\n\t\tsum += price", 1),
		"app.py":  "'''if\nelse'''\nimport os\n",
	})
	b.open(s.url + "#/" + ws.ID())
	b.sees(`.line.same [data-scope="keyword"]`, "range")
	b.sees(`.line.add [data-scope="string"]`, `"<b>&amp;"`)
	b.sees(`[data-path="app.py"] [data-scope="string"]`, "else'''")
	b.click(".switch button", "Side by side")
	b.until(
		`$$(".pair").some((p) => p.firstChild.textContent.includes("-=") && p.lastChild.textContent.includes("log"))`)
	b.until(`$(".pair .gap + .add")?.dataset.new === "9"`)
	b.reload()
	b.sees(`.pair [data-scope="keyword"]`, "range")
	for scheme, want := range map[string]string{"light": "> 200", "dark": "< 50"} {
		b.scheme(scheme)
		b.until(`getComputedStyle($("main")).backgroundColor.match(/\d+/)[0] ` + want)
		b.screenshot(scheme)
	}
	b.resize(1920, 800)
	b.until(`$(".index").checkVisibility()`)
	b.screenshot("wide")
}

func TestTheAttemptsOfARaceStandSideBySide(t *testing.T) {
	b, s := newTab(t), newSite(t)
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "echo earlier > earlier")
	_, err := ws.Race(s.Ctx, api.RaceRequest{
		Attempts: 3, Argv: []string{"sh", "-c", "seq $BERTH_ATTEMPT > try.js; [ $BERTH_ATTEMPT != 1 ] || exit 7"},
	})
	berthtest.Must(t, err)
	b.open(s.url + "#/" + ws.ID())
	b.click("#tabs a", "race")
	b.sees("#heading", "fix-2 won")
	b.sees(".attempt:nth-child(1)", "exited 7")
	b.sees(".attempt:nth-child(3)", "berth revive fix-3")
	b.until(`$$(".attempt").map((a) => a.querySelectorAll(".line.add").length).join() === "1,2,3"`)
	b.screenshot("race")
	b.click(".attempt a", "fix-2")
	b.sees("h1", "fix-2")
	b.click("#tabs a", "race")
	b.sees(".attempt:nth-child(2)", "winner")
}
