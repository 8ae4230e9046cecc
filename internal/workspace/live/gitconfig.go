package live

import (
	"bytes"
	"context"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/checkpoint/trash"
	"github.com/berth/berth/internal/git/private"
)

const gitConfig = ".gitconfig"

// readGitConfig returns nothing for a home that is known to have git's settings.
func (ws *Workspace) readGitConfig(ctx context.Context) ([]byte, error) {
	_, err := os.Lstat(filepath.Join(ws.spec.Home, gitConfig))
	if err == nil && ws.opts.Provider.Capabilities().SharedFiles || len(ws.opts.Worktrees) == 0 {
		return nil, nil
	}
	return private.GlobalConfig(ctx, ws.opts.Worktrees[0].Repo)
}

// giveGitConfig leaves alone a file that the home has already.
func (ws *Workspace) giveGitConfig(ctx context.Context, content []byte) error {
	if len(content) == 0 {
		return nil
	}
	held, err := ws.Home.Lstat(ctx, gitConfig)
	if err != nil || held[0].Exists {
		return err
	}
	if err := trash.NoteGiven(ws.Record().Dir, gitConfig, content); err != nil {
		return err
	}
	_, err = ws.Home.Write(ctx, gitConfig, 0o644, bytes.NewReader(content))
	return err
}
