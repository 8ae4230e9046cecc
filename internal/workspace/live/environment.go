package live

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint/trash"
	"github.com/berth/berth/internal/config/managers"
	"github.com/berth/berth/internal/prepare/readiness"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/provider"
)

// environment gives the sandbox the user's package-manager settings, and returns
// what every command starts from. The contract outranks those settings.
func (ws *Workspace) environment(ctx context.Context) []string {
	w := ws.Record()
	settings := ws.packageSettings(ctx)
	for _, path := range settings.Unreadable {
		caller.Note(ctx, "%s cannot be parsed, so its settings do not apply in the workspace", path)
	}
	for _, file := range append(settings.Files, managers.MavenRC(ws.Instance.Env)...) {
		if err := ws.copySettings(ctx, w, file, settings.Placeholders[file.Name]); err != nil {
			caller.Note(ctx, "your settings in ~/%s do not apply in the workspace: %v", file.Name, err)
		}
	}
	env := slices.Concat(ws.Instance.Env, settings.Environment(ws.Instance.Env))
	if slices.Contains(ws.Instance.Lacks, provider.OwnMounts) {
		// pnpm 12 otherwise keeps its locks in /tmp, whatever TMPDIR says.
		env = append(env, "XDG_RUNTIME_DIR="+caller.Environ(env).Get("TMPDIR"))
	}
	env = slices.Concat(env, readiness.Environment(w, env, ws.ports), ws.Network.Proxy.Env)
	env = append(env, managers.MavenHome(env)...)
	if w.Empty() {
		ws.movedHome = managers.MoveHome(env, settings.Files, ws.root())
	}
	return slices.Concat(env, managers.Proxied(env), ws.movedHome)
}

// copySettings leaves a copy that was changed inside until the user changes the original.
func (ws *Workspace) copySettings(
	ctx context.Context, w record.Workspace, file managers.File, placeholders []string,
) error {
	needs := func(r record.Repo) bool {
		_, err := os.Lstat(filepath.Join(r.Root, file.OnlyWith))
		return err == nil
	}
	if file.OnlyWith != "" && !slices.ContainsFunc(w.Repos, needs) {
		return nil
	}
	current, err := ws.Home.IsCurrent(ctx, file.Name, file.Modified, placeholders)
	if err != nil || current {
		return err
	}
	if err := trash.NoteGiven(w.Dir, file.Name, []byte(file.Text)); err != nil {
		return err
	}
	_, err = ws.Home.Write(ctx, file.Name, 0o600, strings.NewReader(file.Text))
	return err
}

// root is [record.Workspace.RootInside], also before the sandbox is on record.
func (ws *Workspace) root() string { return cmp.Or(ws.Instance.MountedAt, ws.spec.Root) }
