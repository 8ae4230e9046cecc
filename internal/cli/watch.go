package cli

import (
	"context"
	"io"
	"reflect"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/sleep"
)

const (
	// A watched list is read again every watchEvery. Every statusEvery, or when a
	// workspace's record has changed, the files are looked at too.
	watchEvery  = 500 * time.Millisecond
	statusEvery = 5 * time.Second
)

// watchLs keeps the list up to date until it is interrupted. A terminal is drawn over.
// Anything else gets the list again whenever it has changed.
func (a *app) watchLs(ctx context.Context, o lsOptions) error {
	a.progress.stop()
	draw := isTerminal(a.stdout) && !a.json && a.env.Get("TERM") != "dumb"
	if draw {
		_, _ = io.WriteString(a.output(), "\x1b[?1049h\x1b[?25l")
		defer io.WriteString(a.output(), "\x1b[?25h\x1b[?1049l") //nolint:errcheck // the terminal may have gone
	}
	var (
		records, list, printed api.WorkspaceList
		looked                 time.Time
		shown                  string
	)
	for ; ; _ = sleep.For(ctx, watchEvery) {
		brief, before := o, records
		brief.brief = true
		var err error
		records, err = a.list(ctx, &brief)
		if err == nil && (!reflect.DeepEqual(records, before) || time.Since(looked) > statusEvery) {
			list, err = a.list(ctx, &o)
			looked = time.Now()
		}
		switch {
		case ctx.Err() != nil:
			return exitStatus(exitInterrupted) // the usual way to end, so it needs no words
		case err != nil:
			return err
		case draw:
			if frame := a.frame(list, o); frame != shown {
				shown = frame
				_, err = io.WriteString(a.output(), frame)
			}
		case !reflect.DeepEqual(list, printed):
			printed = list
			err = a.print(list, func(w io.Writer) {
				a.listWorkspaces(w, list.Workspaces, o.Dir == "")
				_, _ = io.WriteString(w, "\n")
			})
		}
		if err != nil {
			return err
		}
	}
}

// frame draws as much of the list as fits, from the top of the terminal.
func (a *app) frame(list api.WorkspaceList, o lsOptions) string {
	var text strings.Builder
	a.listWorkspaces(&text, list.Workspaces, o.Dir == "")
	lines := strings.Split(strings.TrimSuffix(printable(text.String()), "\n"), "\n")
	if rows := int(a.terminalSize().Rows); rows > 0 {
		lines = lines[:min(len(lines), rows)]
	}
	for i, line := range lines {
		lines[i] = "\x1b[K" + cut(line, columns(a.stdout))
	}
	return "\x1b[H" + strings.Join(lines, "\n") + "\x1b[J"
}
