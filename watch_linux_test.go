package berth_test

import (
	"iter"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
)

func TestAWatchHearsOfEveryChange(t *testing.T) {
	r, _, ws := lookedAt(t)
	r.Sh(ws, "mkdir w; ln -s /etc out")
	next, stop := iter.Pull2(ws.WatchFiles(t.Context(), api.WatchRequest{Path: "w", Recursive: true}))
	defer stop()
	expect := func(events ...string) {
		t.Helper()
		for _, want := range events {
			event, err, _ := next()
			berthtest.Must(t, err)
			if got := strings.TrimSpace(string(event.Kind) + " " + event.Path); got != want {
				t.Fatalf("heard %q, want %q", got, want)
			}
		}
	}
	expect("watching")
	for _, events := range [][]string{{"created a", "written a"}, {"written a"}} {
		_, err := ws.WriteFile(t.Context(), api.Upload{Path: "w/a"}, strings.NewReader("text"))
		berthtest.Must(t, err)
		expect(events...)
	}
	r.Sh(ws, "mkdir -p w/d/e; ln -s ../../.. w/d/e/up")
	expect("created d", "created d/e", "created d/e/up")
	r.Sh(ws, "mv w/d w/m")
	expect("moved d", "created m")
	r.Sh(ws, "rm w/m/e/up; chmod +x w/a")
	expect("removed m/e/up", "touched a")
	r.Sh(ws, "mv w gone")
	if _, err, _ := next(); !fault.Is(err, fault.NotFound) {
		t.Errorf("after the directory had gone: %v", err)
	}

	for path, code := range map[string]fault.Code{
		"out": fault.PathEscape, "/etc": fault.PathEscape, "none": fault.NotFound, "gone/a": fault.Invalid,
	} {
		for _, err := range ws.WatchFiles(t.Context(), api.WatchRequest{Path: path}) {
			if !fault.Is(err, code) {
				t.Errorf("watching %s: %v, want %s", path, err, code)
			}
			break
		}
	}
}
