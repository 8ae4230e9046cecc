package e2b

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/store"
)

const (
	// entryKind is kept outside the tenants, by workspace id: a port's host, a signed URL and
	// the sandbox's own API name no tenant.
	entryKind = "e2b-sandbox"
	// keyMark is in no workspace's id, and parts that from the key in a sandbox's.
	keyMark   = "0"
	entryPage = 500
)

// entry makes a workspace a sandbox. It has what the workspace's record has no place for.
type entry struct {
	Tenant    string `json:"tenant"`
	Workspace string `json:"workspace"`
	// Key is the secret end of the id of a sandbox whose ports anybody may reach by that id.
	Key string `json:"key,omitempty"`
	settings
	Grants []grant `json:"grants,omitempty"`
	// Buried is when it was found to be removed. It is then no sandbox, and waits to be forgotten.
	Buried time.Time `json:"buried,omitzero"`

	version int64
}

// settings are the creator's choices, which a fork keeps.
type settings struct {
	Template   string   `json:"template"`
	AutoPause  bool     `json:"auto_pause,omitempty"`
	AutoResume bool     `json:"auto_resume,omitempty"`
	Internet   *bool    `json:"internet,omitempty"`
	Network    *network `json:"network,omitempty"`
}

func (e *entry) id() string { return e.Workspace + e.Key }

func (s settings) expiry() api.Expiry {
	if s.AutoPause {
		return api.ExpireStop
	}
	return api.ExpireRemove
}

// sandbox is an entry and, once it is open, its workspace.
type sandbox struct {
	entry
	ws   *berth.Workspace
	info api.Workspace
}

func (b *sandbox) open(ctx context.Context, tenant *berth.Runtime) (err error) {
	b.ws, err = tenant.Get(ctx, b.Workspace)
	if err == nil {
		b.info, err = b.ws.Info(ctx)
	}
	if fault.Is(err, fault.NotFound) || err == nil && b.info.State == api.Closed {
		return notRunning{id: b.Workspace}
	}
	return err
}

func (b *sandbox) paused() bool { return b.info.State == api.Stopped }

func (b *sandbox) running() error {
	if b.info.State == api.Active {
		return nil
	}
	return notRunning{id: b.Workspace, paused: b.paused()}
}

// recheck waits for a removal or a stop that is under way, and says whether it still runs.
func (b *sandbox) recheck(ctx context.Context) error {
	if b.ws == nil {
		return nil
	}
	_, _ = b.ws.Capabilities(ctx) // it takes its turn after those
	info, err := b.ws.Info(ctx)
	if err != nil {
		return err
	}
	b.info = info
	return b.running()
}

// home is where commands find the files.
func (b *sandbox) home() string { return cmp.Or(b.info.Home, b.info.Path) }

// registry keeps the entries.
type registry struct{ store store.Store }

// find takes a sandbox's id with or without its key.
func (r registry) find(ctx context.Context, id string) (entry, error) {
	workspace, key := splitID(id)
	if access.CheckName("sandbox", workspace) != nil {
		return entry{}, notRunning{id: id}
	}
	item, err := r.store.Item(ctx, access.System, entryKind, workspace)
	if fault.Is(err, fault.NotFound) {
		return entry{}, notRunning{id: workspace}
	} else if err != nil {
		return entry{}, err
	}
	e := entry{version: item.Version}
	err = json.Unmarshal(item.Value, &e)
	if err == nil && (!e.Buried.IsZero() || key != "" && !same(key, e.Key)) {
		return entry{}, notRunning{id: workspace}
	}
	return e, err
}

func splitID(id string) (workspace, key string) {
	workspace, _, _ = strings.Cut(id, keyMark)
	return workspace, id[len(workspace):]
}

// WithoutKey returns a request's path as it may be recorded. A sandbox's key opens its ports.
func WithoutKey(path string) string {
	segments := strings.Split(path, "/")
	if i := slices.Index(segments, "sandboxes") + 1; i > 0 && i < len(segments) {
		segments[i], _ = splitID(segments[i])
	}
	return strings.Join(segments, "/")
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// sandbox finds one of a tenant's, and does not open it.
func (r registry) sandbox(ctx context.Context, tenant, id string) (*sandbox, error) {
	e, err := r.find(ctx, id)
	if err != nil {
		return nil, err
	}
	if e.Tenant != tenant {
		return nil, notRunning{id: e.Workspace}
	}
	return &sandbox{entry: e}, nil
}

// update stores what change makes of an entry, unless it reports that there is nothing to
// do. If another request has stored the entry meanwhile, change is given that.
func (r registry) update(ctx context.Context, e *entry, change func(*entry) bool) error {
	for change(e) {
		value, err := json.Marshal(e)
		if err != nil {
			return err
		}
		item := store.Item{Kind: entryKind, Name: e.Workspace, Value: value, Version: e.version}
		err = r.apply(ctx, store.Change{Item: item, Compare: true})
		if !fault.Is(err, fault.StaleRead) {
			e.version++
			return err
		}
		newer, err := r.sandbox(ctx, e.Tenant, e.Workspace)
		if err != nil {
			return err
		}
		*e = newer.entry
	}
	return nil
}

func (r registry) apply(ctx context.Context, change store.Change) error {
	_, err := r.store.Apply(ctx, store.Batch{Owner: access.System, Changes: []store.Change{change}})
	return err
}

// each visits the entries of all tenants.
func (r registry) each(ctx context.Context, visit func(entry) error) error {
	q := store.ItemQuery{Owner: access.System, Kind: entryKind, Limit: entryPage}
	for {
		page, err := r.store.Items(ctx, q)
		for _, item := range page {
			var e entry
			q.After = item.Name
			if err == nil && json.Unmarshal(item.Value, &e) == nil {
				err = visit(e)
			}
		}
		if err != nil || len(page) < entryPage {
			return err
		}
	}
}

func isGone(err error) bool { return errors.As(err, new(notRunning)) }
