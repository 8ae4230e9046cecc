package live

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/process"
)

// The start-up files of a system set the prompt themselves, so berth's part is put
// before it afterwards. BERTH_PROMPT has that part, whose name needs no escaping.
const (
	prefixPrompt = `case $PS1 in "$BERTH_PROMPT"*) ;; *) PS1=$BERTH_PROMPT$PS1 ;; esac`
	// fishPrompt uses the place to the left of the prompt, which so keeps its $status.
	fishPrompt = `if set -q BERTH_PROMPT
    function fish_mode_prompt
        printf %s $BERTH_PROMPT
        fish_default_mode_prompt
    end
end
`
)

// NamePrompt changes the spec of an interactive shell so that its prompt starts with the
// workspace's name. It leaves any other command alone.
func (ws *Workspace) NamePrompt(ctx context.Context, spec *process.Spec) error {
	if spec.Terminal == nil || len(spec.Argv) != 1 {
		return nil
	}
	name := "(" + ws.Record().Name + ") "
	env, files := []string{"BERTH_PROMPT=" + name}, map[string][]byte{}
	switch filepath.Base(spec.Argv[0]) {
	case "bash":
		env = append(env, "PROMPT_COMMAND="+prefixPrompt)
	case "zsh":
		env = append(env, "PS1="+name+"%1~ %# ")
		files[".zshrc"] = []byte(prefixPrompt + "\n") // with none, zsh would offer to write one
	case "fish":
		files[".config/fish/conf.d/berth.fish"] = []byte(fishPrompt)
	case "sh", "ash", "dash", "ksh", "mksh":
		env = append(env, "PS1="+name+"$ ")
	default:
		return nil
	}
	spec.Env = slices.Concat(env, spec.Env)
	return ws.addToHome(ctx, files)
}
