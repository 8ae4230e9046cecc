package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/workspace/live"
)

const (
	preparationLimit = 30 * time.Minute
	preparationTail  = 4 << 10
)

// Prepare runs one command of an [api.Preparation]. The values of its
// variables may be secrets, so they are kept out of what is reported.
func Prepare(ctx context.Context, ws *live.Workspace, session, command string, env []string) error {
	spec, err := specOf(ctx, ws, api.ExecRequest{
		Argv: []string{"sh", "-c", command}, Env: env, TimeoutMS: preparationLimit.Milliseconds(),
	})
	if err != nil {
		return err
	}
	spec.Origin, spec.Call.Session = "preparation", session
	spec.Secrets = append(spec.Secrets, process.SecretValues(env)...)
	shown := process.Redact(command, spec.Secrets)
	caller.Status(ctx, "running %s", shown)
	return ws.Step(ctx, live.Step{Label: "prepare " + shown, Access: permit.Request{Exclusive: true}, Setup: true},
		func(ctx context.Context) error {
			p, err := ws.Processes.Start(ctx, spec)
			if err != nil {
				return err
			}
			end, err := p.Wait(ctx)
			if err != nil {
				return errors.Join(err, p.Stop(context.WithoutCancel(ctx), api.StopTerminate))
			}
			how := "ended: " + string(end.Reason)
			if end.ExitCode != nil && (end.Reason == api.EndExited || end.State == api.ProcessLingering) {
				if *end.ExitCode == 0 {
					return nil
				}
				how = fmt.Sprintf("exited with %d", *end.ExitCode)
			}
			return fault.New(fault.NotReady, "the set-up command %q %s", shown, how).
				WithHint("%s", p.Read(p.Cursor(-preparationTail), preparationTail).Data)
		})
}
