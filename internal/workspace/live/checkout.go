package live

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/checkpoint/trash"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/prepare/carry"
	"github.com/berth/berth/internal/prepare/envtrust"
)

// What the user's checkout relies on outside itself, and the sandbox needs too.

// readUserSettings adds the user's global git settings to what they have trusted.
func (ws *Workspace) readUserSettings(ctx context.Context) (envtrust.Trust, error) {
	const gitConfig = ".gitconfig"
	settings := envtrust.Of(ws.Record().Env, ws.opts.Worktrees)
	_, err := os.Lstat(filepath.Join(ws.spec.Home, gitConfig))
	if err == nil && ws.opts.Provider.Capabilities().SharedFiles || len(ws.opts.Worktrees) == 0 {
		return settings, nil
	}
	content, err := private.GlobalConfig(ctx, ws.opts.Worktrees[0].Repo)
	if len(content) > 0 {
		settings.Files[gitConfig] = content
	}
	return settings, err
}

// addToHome leaves alone the files that the home has already.
func (ws *Workspace) addToHome(ctx context.Context, files map[string][]byte) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if held, err := ws.Home.Lstat(ctx, name); err != nil || held[0].Exists {
			continue // whatever a command has made of its home must not keep the sandbox from starting
		}
		if err := trash.NoteGiven(ws.Record().Dir, name, files[name]); err != nil {
			return err
		}
		_, _ = ws.Home.Write(ctx, name, 0o644, bytes.NewReader(files[name]))
	}
	return ctx.Err()
}

// checkoutPrograms lists the host's programs that the checkouts' virtualenvs, hooks
// and filters run. It asks only the user's side, which no sandbox can write.
func (ws *Workspace) checkoutPrograms(ctx context.Context) (programs []string) {
	for _, worktree := range ws.opts.Worktrees {
		programs = append(programs, private.Programs(ctx, worktree)...)
		if ws.opts.Provider.Capabilities().HostTools {
			programs = append(programs, carry.Interpreters(ctx, worktree, ws.Record().Carried)...)
		}
	}
	return git.Distinct(programs...)
}

// MissingPrograms lists the programs that the checkouts rely on and the sandbox lacks.
func (ws *Workspace) MissingPrograms(ctx context.Context) (missing []string) {
	for _, program := range ws.spec.Programs {
		dir := filepath.Dir(program)
		if ws.opts.Provider.Capabilities().HostTools {
			dir, _ = filepath.EvalSymlinks(dir)
		}
		held, err := ws.Guest.Files(dir).Lstat(ctx, filepath.Base(program))
		if err != nil || !held[0].Exists {
			missing = append(missing, program)
		}
	}
	return missing
}
