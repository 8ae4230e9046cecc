package live

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/managers"
	"github.com/berth/berth/internal/network/secret"
)

// packageSettings returns the user's, with their logins bound for reading. A server does
// not lend those of its own account to its clients.
func (ws *Workspace) packageSettings(ctx context.Context) managers.Settings {
	w := ws.Record()
	if !caller.From(ctx).Local || ws.Network.Secrets == nil {
		return managers.Read(w.Env)
	}
	logins := &registryLogins{owner: managers.Owner{Pinned: w.Env, Env: caller.Env(ctx)}}
	for _, r := range w.Repos {
		if r.Git.Root != "" {
			logins.owner.Checkouts = append(logins.owner.Checkouts, r.Git.Root)
		}
	}
	return logins.owner.Lend(func(login managers.Login) string {
		hosts := []string{login.Host}
		if !ws.Network.CanSwap(hosts) {
			return ""
		}
		placeholder, err := ws.Network.Secrets.Bind(secret.Binding{
			Name: login.Name, Value: login.Value, Hosts: hosts, Path: login.Path, ReadOnly: true,
			Current: func(context.Context) (string, error) { return logins.current(login) },
		})
		if err != nil {
			caller.Note(ctx, "your %s is left out: %v", login, err)
			return ""
		}
		ws.lent = append(ws.lent, login)
		return placeholder
	})
}

// registryLogins follows the user's files, since many registries' tokens last only hours.
type registryLogins struct {
	owner managers.Owner

	mu     sync.Mutex
	logins []managers.Login
	read   time.Time
}

func (r *registryLogins) current(bound managers.Login) (string, error) {
	// An install makes thousands of requests.
	const freshFor = time.Second
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.read) > freshFor {
		r.logins, r.read = r.owner.Logins(), time.Now()
	}
	at := slices.IndexFunc(r.logins, func(l managers.Login) bool {
		return l.Name == bound.Name && l.Host == bound.Host
	})
	if at < 0 {
		return "", errors.New("it is no longer in your settings; log in again, or stop the workspace to do without it")
	}
	return r.logins[at].Value, nil
}
