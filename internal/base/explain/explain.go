// Package explain puts the results of package api into words, so that the
// library, the command line and MCP say the same.
package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

// NotReady returns nil for a workspace that is ready, and otherwise a not_ready
// or data_skew error that says why not and who has to act.
func NotReady(w api.Workspace) error {
	if w.Ready {
		return nil
	}
	if w.Problem != nil {
		return w.Problem
	}
	code, why, details := fault.NotReady, "its proof has not been finished", ""
	if w.Readiness != nil && w.Readiness.Outcome != api.OutcomeReady {
		why, details = Failure(*w.Readiness)
		if w.Readiness.Outcome == api.OutcomeDataSkew {
			code = fault.DataSkew
		}
	}
	return fault.New(code, "%s is not ready: %s; the workspace was kept", w.Name, why).
		WithHint("%srepair it:    berth shell %s\ncheck again:  berth ready %[2]s", details, w.Name)
}

// Failure says in a phrase which steps failed, and in whole lines what each
// printed and who has to act.
func Failure(result api.Readiness) (why, details string) {
	failed := slices.DeleteFunc(slices.Clone(result.Steps), func(step api.Step) bool { return step.ExitCode == 0 })
	var text strings.Builder
	for _, step := range failed {
		why = fmt.Sprintf("%s %q %s", step.Phase, cmp.Or(step.Name, FirstLine(step.Command)), step.Summary)
		if len(failed) > 1 {
			fmt.Fprintln(&text, why)
		}
		for line := range strings.Lines(step.Output) {
			fmt.Fprintln(&text, "|", strings.TrimRight(line, "\r\n"))
		}
		fmt.Fprintf(&text, "the %s must act: %s\n", step.Party, step.Hint)
	}
	if len(failed) != 1 {
		why = fmt.Sprintf("%d steps failed", len(failed))
	}
	return why, text.String()
}

// Access lists the access for a message. It returns "" when there is none.
func Access(a api.Access) string {
	return strings.Join(slices.Concat(
		each("the secret %v", a.Secrets), each("the host %v", a.Hosts), each("port %v of the host", a.HostPorts),
		each("reading %v", a.Read), each("writing %v", a.Write),
	), ", ")
}

func each[T string | int](format string, values []T) (named []string) {
	for _, v := range values {
		named = append(named, fmt.Sprintf(format, v))
	}
	return named
}

// FirstLine shortens a text for a line of progress.
func FirstLine(text string) string {
	const most = 100
	line, _, more := strings.Cut(text, "\n")
	if runes := []rune(line); len(runes) > most {
		line, more = string(runes[:most]), true
	}
	if more {
		line += "…"
	}
	return line
}
