package readiness

import (
	"context"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/contract"
)

// A runtime is something that packages are built against.
type runtime struct {
	// ask prints its version. The runtime itself is asked, because a version
	// manager's shim is the same file for every version.
	ask string
	// hints are words of a step that say that it is the one in use.
	hints string
}

var runtimes = []runtime{
	{"node --version", "node npm npx pnpm yarn corepack"},
	{"python3 -VV", "python pip uv venv poetry pdm pyproject requirements"},
	{"go version", "go"},
	{"rustc --version", "cargo rustc"},
	{"ruby --version", "ruby bundle gemfile"},
	{"java --version", "java gradle gradlew mvn mvnw"},
}

// toolchain describes the platform, the runtimes that a step hints at or all of
// them, and the programs that it names.
func (r *Runner) toolchain(ctx context.Context, setup contract.Setup) (string, error) {
	text := strings.ToLower(strings.Join(slices.Concat([]string{setup.Run}, setup.Inputs, setup.Outputs), " "))
	words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) })
	mentioned := func(hint string) bool { return slices.Contains(words, hint) }
	unhinted := func(r runtime) bool { return !slices.ContainsFunc(strings.Fields(r.hints), mentioned) }
	asked := slices.DeleteFunc(slices.Clone(runtimes), unhinted)
	if len(asked) == 0 {
		asked = runtimes
	}
	// Each answer is one write, so sorting undoes the order of their arrival. The
	// runtimes take longest, and start first.
	script := "export " + strings.Join(caller.Inquiry(), " ") + "; "
	for _, r := range asked {
		script += `printf '%s\n' "$(` + r.ask + ` 2>/dev/null)" & `
	}
	script += `uname -sm & { [ ! -f /etc/os-release ] || cksum /etc/os-release; } & `
	script += `for name; do program=$(command -v -- "$name") && [ -f "$program" ] && cksum "$program"; done; wait`
	// What the step itself makes is no part of its toolchain.
	used := slices.DeleteFunc(programs(setup.Run), func(program string) bool {
		return beneathAny(setup.Outputs, path.Join(setup.Dir, program)) ||
			slices.ContainsFunc(asked, func(r runtime) bool { return strings.HasPrefix(r.ask, program+" ") })
	})
	answers, err := r.probe(ctx, r.dir(setup.Command), script, used)
	return strings.Join(slices.Sorted(strings.Lines(answers)), ""), err
}
