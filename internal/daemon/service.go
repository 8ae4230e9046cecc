package daemon

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/httpapi"
)

// OpenService opens the runtime that the environment names, and serves its API.
func OpenService(ctx context.Context, log *slog.Logger) (Service, error) {
	home, err := config.Locate(caller.Env(ctx))
	if err != nil {
		return nil, err
	}
	rt, err := berth.Open(ctx, berth.Options{Logger: log})
	if err != nil {
		return nil, err
	}
	return service{httpapi.New(httpapi.Options{Runtime: rt, Logger: log}), rt, config.Watch(home.ConfigFile)}, nil
}

type service struct {
	*httpapi.Server
	runtime  *berth.Runtime
	settings *config.Watcher
}

func (s service) Busy() []string { return s.runtime.Busy() }

func (s service) Idle() time.Duration {
	settings, err := s.settings.Current()
	if err != nil { // the next request reports it
		settings = config.Default()
	}
	return time.Duration(settings.Daemon.Idle)
}

func (s service) Close() error {
	return errors.Join(s.Server.Close(), s.runtime.Close())
}

// CheckRepository is a [Launcher.Preflight] for a request that needs git and a
// repository at dir.
func CheckRepository(ctx context.Context, dir string) error {
	_, err := git.Discover(ctx, dir)
	return err
}
