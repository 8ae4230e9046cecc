package process

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/protocol/wire"
)

const (
	// resumeTimeout keeps a stuck guest from holding up the end of a pause.
	resumeTimeout = 30 * time.Second
	maxEnded      = 100
)

// Pause is processes that stand still while files are replaced beneath them. A nil
// one has none.
type Pause struct {
	remote    *wire.Pause
	processes []*Process
}

// Pause stops all that runs now, but for some processes. Those that start later are
// not held. The caller must call [Pause.Resume]. Nothing of a pause is stored,
// because it ends with its owner.
func (s *Supervisor) Pause(ctx context.Context, except ...*Process) (*Pause, error) {
	processes := slices.DeleteFunc(s.running(), func(p *Process) bool { return slices.Contains(except, p) })
	if len(processes) == 0 {
		return nil, nil
	}
	var commands []*wire.Process
	for _, p := range processes {
		commands = append(commands, p.remote)
	}
	remote, err := s.guest.Pause(ctx, commands)
	if err != nil {
		return nil, err
	}
	return &Pause{remote: remote, processes: processes}, nil
}

// EndWriters names the processes that have a file open for writing which has been
// replaced or deleted, and that therefore will not go on. A command whose first process
// is one of them ends as a whole. It is called at most once, before [Pause.Resume].
func (pause *Pause) EndWriters(ctx context.Context) (ended []api.EndedWriter) {
	if pause == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resumeTimeout)
	defer cancel()
	holders, _ := pause.remote.Holders(ctx) // a guest that has gone has taken them with it
	text := func(untrusted string) string { return clip.Head(strings.ToValidUTF8(untrusted, "?"), 1024) }
	for _, p := range pause.processes {
		for _, h := range holders {
			if !p.remote.Owns(h) {
				continue
			}
			if len(ended) < maxEnded {
				ended = append(ended, api.EndedWriter{Handle: p.handle, Program: text(h.Program), File: text(h.File)})
			}
			if h.First {
				_ = p.stopAndWait(ctx, api.StopKill, api.EndShutdown) // the guest kills it in any case
				break
			}
		}
	}
	return ended
}

// Resume lets the processes go on, even if the context has ended. It is idempotent.
func (pause *Pause) Resume(ctx context.Context) {
	if pause == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resumeTimeout)
	defer cancel()
	pause.remote.Resume(ctx)
}
