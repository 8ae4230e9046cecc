package command

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/workspace/live"
)

// restorePath runs the script that [pathRepair] has made, once.
const restorePath = `eval "$BERTH_REPAIR"`

// asLogin has bash repair its PATH after it has read its profiles. A system's /etc/profile
// often sets a new one, without the toolchains and the image's own directories.
func asLogin(ws *live.Workspace, spec *process.Spec) error {
	if len(spec.Argv) == 0 || filepath.Base(spec.Argv[0]) != "bash" {
		return fault.New(fault.Invalid, "the login mode is for bash").WithHint("give bash, -l, -c and a line")
	}
	path := cmp.Or(caller.Environ(spec.Env).Get("PATH"), ws.Processes.Getenv("PATH"))
	spec.Env = append(spec.Env, "BERTH_REPAIR="+pathRepair(path))
	spec.Shown, spec.Argv, spec.Fallback = slices.Clone(spec.Argv), slices.Clone(spec.Argv), "bash"
	if line := slices.Index(spec.Argv, "-c") + 1; line > 0 && line < len(spec.Argv) {
		spec.Argv[line] = restorePath + "; " + spec.Argv[line]
	} else {
		spec.Env = append(spec.Env, "PROMPT_COMMAND="+restorePath)
	}
	return nil
}

// pathRepair puts the directories that PATH has lost in front of it, in their order. What
// a profile has added therefore still outranks the system's.
func pathRepair(path string) string {
	var dirs []string
	for _, dir := range slices.Backward(filepath.SplitList(path)) {
		dirs = append(dirs, shellword.Quote(dir))
	}
	return "for BERTH_REPAIR in " + strings.Join(dirs, " ") +
		`; do [[ :$PATH: == *:"$BERTH_REPAIR":* ]] || PATH=$BERTH_REPAIR:$PATH; done; unset BERTH_REPAIR`
}
