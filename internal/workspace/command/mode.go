package command

import (
	"context"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/guest/builtin"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/workspace/live"
)

// applyMode makes a spec's Argv the one that is run. Call done once the command has ended.
func applyMode(ctx context.Context, ws *live.Workspace, spec *process.Spec, mode api.ExecMode) (done func(), _ error) {
	switch mode {
	case "":
		return func() {}, nil
	case api.ExecShell:
		return func() {}, ws.InShell(ctx, spec, strings.Join(spec.Argv, " "))
	case api.ExecLogin:
		return func() {}, asLogin(ws, spec)
	case api.ExecBuiltin:
		return asBuiltin(ctx, ws, spec)
	}
	return nil, fault.New(fault.Invalid, "%.40q is not a mode of a command", mode).
		WithHint("leave it out, or use %s, %s or %s", api.ExecShell, api.ExecLogin, api.ExecBuiltin)
}

func asBuiltin(ctx context.Context, ws *live.Workspace, spec *process.Spec) (done func(), _ error) {
	line := strings.Join(spec.Argv, " ")
	name, args, _ := strings.Cut(line, " ")
	if builtin.Find(name) == nil {
		return nil, fault.New(fault.Invalid, "%.40q is not a builtin program", name).
			WithHint("use %s, %s or %s", api.BuiltinSFTP, api.BuiltinSCP, api.BuiltinTunnel)
	}
	program, done, err := ws.Program(ctx)
	spec.Shown, spec.Unkept = spec.Argv, true
	spec.Argv = []string{program, name}
	if args != "" { // an scp client leaves its patterns and quotes to a shell
		spec.Argv = []string{"sh", "-c", `exec "$0" ` + line, program}
	}
	return done, err
}

// isTunnel reports a command that changes no file, and lasts as long as an editor is open.
func isTunnel(req api.ExecRequest) bool {
	return req.Mode == api.ExecBuiltin && slices.Equal(req.Argv, []string{api.BuiltinTunnel})
}
