package daemon

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/internal/server/httpapi"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/postgres"
	"github.com/berth/berth/store/sqlite"
)

// Storage is a server's state directory and store. Close the store.
type Storage struct {
	store.Store
	// blobs is nil for the files in the state directory.
	blobs    store.Blobs
	state    statedir.Dir
	settings *config.Watcher
}

// OpenStorage opens the state directory that the environment names, with the
// PostgreSQL database at a URL or, with none, its own SQLite database.
func OpenStorage(ctx context.Context, url string) (s Storage, err error) {
	if url != "" && !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return s, fault.New(fault.Invalid, "the store is not a PostgreSQL URL").
			WithHint("write it as postgres://USER@HOST/DATABASE, or leave it out to use SQLite")
	}
	home, err := config.Locate(caller.Env(ctx))
	if err != nil {
		return s, err
	}
	s.settings = config.Watch(home.ConfigFile)
	s.state, err = statedir.Open(home.State)
	if err != nil {
		return s, err
	}
	if url != "" {
		shared, err := postgres.Open(ctx, url)
		if err == nil {
			s.Store, s.blobs = shared, shared.Blobs()
		}
		return s, err
	}
	s.Store, err = sqlite.Open(ctx, s.state.Join("berth.db"))
	if fault.Is(err, fault.Internal) {
		err = statedir.Unusable(err)
	}
	return s, err
}

// Repositories are those that the operator has registered.
func (s Storage) Repositories() access.Repositories {
	return access.Repositories{Store: s.Store, Clones: s.state.Join("clones")}
}

// service is the API with all that it stands on.
type service struct {
	*httpapi.Server
	storage Storage
	// endChores returns when the background work has ended.
	endChores func()
}

// OpenService opens what the daemon serves.
func OpenService(ctx context.Context, log *slog.Logger) (Service, error) {
	return openService(ctx, "", log, nil)
}

// openService fills in the parts of remote that depend on the store.
func openService(ctx context.Context, storeURL string, log *slog.Logger, remote *httpapi.Remote) (Service, error) {
	storage, err := OpenStorage(ctx, storeURL)
	if err != nil {
		return nil, err
	}
	// A server's operator is there to fix a mistake as it starts. The daemon may
	// be starting only to look or to stop.
	if _, err := storage.settings.Current(); err != nil && remote != nil {
		return nil, errors.Join(err, storage.Close())
	}
	if storeURL != "" {
		if err := storage.joinFleet(ctx); err != nil {
			return nil, errors.Join(err, storage.Close())
		}
	}
	options := berth.Options{Store: storage.Store, Blobs: storage.blobs, Logger: log}
	if remote != nil {
		remote.Repositories, remote.Fleet.Store = storage.Repositories(), storage.Store
		options.Address, options.Isolate = remote.Fleet.Address, true
		options.Previews = remote.Previews
		remote.Settings = storage.settings
	}
	rt, err := berth.Open(ctx, options)
	if err != nil {
		return nil, errors.Join(err, storage.Close())
	}
	if remote == nil {
		if err := rt.ServeURLs(ctx); err != nil { // berth url tries again, and says why
			log.Warn("URLs are not served", "error", err)
		}
	}
	server := httpapi.New(httpapi.Options{Runtime: rt, Store: storage.Store, Logger: log, Remote: remote})
	return service{server, storage, startChores(ctx, rt, remote, log)}, nil
}

func (s service) Busy() []string { return s.Runtime.Busy() }

func (s service) Idle() time.Duration {
	return time.Duration(s.storage.settings.LastValid().Daemon.Idle)
}

// Awaited is true while a workspace has a time to live, or a service with a lasting URL.
func (s service) Awaited(ctx context.Context) bool {
	if expiring, _ := s.Runtime.Expiring(ctx); expiring {
		return true
	}
	hasURL := func(w api.Workspace) bool {
		return slices.ContainsFunc(w.Services, func(s api.Service) bool { return s.URL != "" })
	}
	for req := (api.ListRequest{}); ; {
		page, err := s.Runtime.List(ctx, req)
		if found := slices.ContainsFunc(page.Workspaces, hasURL); found || err != nil || page.NextCursor == "" {
			return found
		}
		req.Cursor = page.NextCursor
	}
}

func (s service) Close() error {
	s.endChores()
	return errors.Join(s.Server.Close(), s.Runtime.Close(), s.storage.Close())
}

// CheckRepository is a [Launcher.Preflight] for a request that needs git and a
// repository at dir.
func CheckRepository(ctx context.Context, dir string) error {
	_, err := git.Discover(ctx, dir)
	return err
}
