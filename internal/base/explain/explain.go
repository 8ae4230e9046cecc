package readiness

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

// Require returns nil for a workspace that is ready, and otherwise a not_ready
// or data_skew error that says why not and who has to act.
func Require(w api.Workspace) error {
	if w.Ready {
		return nil
	}
	code, why, details := fault.NotReady, "its proof has not been finished", ""
	if w.Readiness != nil && w.Readiness.Outcome != api.OutcomeReady {
		if why, details = Explain(*w.Readiness); w.Readiness.Outcome == api.OutcomeDataSkew {
			code = fault.DataSkew
		}
	}
	return fault.New(code, "%s is not ready: %s; the workspace was kept", w.Name, why).
		WithHint("%srepair it:    berth shell %s\ncheck again:  berth ready %[2]s", details, w.Name)
}

// Explain says in a phrase which steps failed, and in whole lines what each
// printed and who has to act.
func Explain(result api.Readiness) (why, details string) {
	var failed []string
	var text strings.Builder
	for _, step := range result.Steps {
		if step.ExitCode != 0 {
			failed = append(failed, fmt.Sprintf("%s %q %s", step.Phase, cmp.Or(step.Name, firstLine(step.Command)), step.Summary))
		}
	}
	n := 0
	for _, step := range result.Steps {
		if step.ExitCode == 0 {
			continue
		}
		if len(failed) > 1 {
			fmt.Fprintln(&text, failed[n])
		}
		for line := range strings.Lines(step.Output) {
			fmt.Fprintln(&text, "|", strings.TrimRight(line, "\r\n"))
		}
		fmt.Fprintf(&text, "the %s must act: %s\n", step.Party, step.Hint)
		n++
	}
	if len(failed) == 1 {
		return failed[0], text.String()
	}
	return fmt.Sprintf("%d steps failed", len(failed)), text.String()
}
