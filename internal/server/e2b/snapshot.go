package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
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
	snapshotKind = "e2b-snapshot"
	defaultTag   = ":default"
	// snapshotAwake is how long a snapshot's workspace runs after it has been forked.
	snapshotAwake = 2 * time.Minute
)

// snapshot is a checkpoint of a sandbox, with a stopped fork that holds it. A checkpoint
// alone would lack large files and a repository's caches, and go with its sandbox.
type snapshot struct {
	// ID is a name with a tag.
	ID    string `json:"id"`
	Named bool   `json:"named,omitempty"`
	// Workspace is the fork, and Source the sandbox's workspace.
	Workspace string    `json:"workspace"`
	Source    string    `json:"source"`
	Created   time.Time `json:"created"`
}

type snapshotInfo struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
}

func (s snapshot) describe() snapshotInfo {
	if s.Named {
		return snapshotInfo{SnapshotID: s.ID, Names: []string{s.ID}}
	}
	return snapshotInfo{SnapshotID: s.ID, Names: []string{}}
}

// snapshots are one tenant's.
type snapshots struct {
	store  store.Store
	tenant store.Key
}

func (c *call) snapshots() snapshots { return snapshots{c.Store, store.Key{Tenant: c.who.Tenant}} }

func tagged(name string) string {
	if strings.Contains(name, ":") {
		return name
	}
	return name + defaultTag
}

func (s snapshots) find(ctx context.Context, name string) (found snapshot, _ error) {
	item, err := s.store.Item(ctx, s.tenant, snapshotKind, tagged(name))
	if fault.Is(err, fault.NotFound) {
		return found, fault.New(fault.NotFound, "there is no snapshot %.80q", name)
	} else if err != nil {
		return found, err
	}
	err = json.Unmarshal(item.Value, &found)
	return found, err
}

func (s snapshots) put(ctx context.Context, saved snapshot, drop bool) error {
	value, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	change := store.Change{Item: store.Item{Kind: snapshotKind, Name: saved.ID, Value: value}, Delete: drop}
	_, err = s.store.Apply(ctx, store.Batch{Owner: s.tenant, Changes: []store.Change{change}})
	return err
}

func (c *call) checkSnapshotName(name string) error {
	plain, tag, _ := strings.Cut(tagged(name), ":")
	templates, err := c.templates()
	if _, taken := templates[plain]; taken {
		return fault.New(fault.Invalid, "%s is the name of a template; nothing was saved", plain).
			WithHint("choose another")
	}
	return cmp.Or(err, access.CheckName("snapshot", plain), access.CheckName("tag", tag))
}

func createSnapshot(ctx context.Context, c *call) error {
	req, err := decode[struct {
		Name   string `json:"name"`
		Memory bool   `json:"memory"`
	}](c.body)
	if err := cmp.Or(err, c.refuseMemory(req.Memory), c.box.running()); err != nil {
		return err
	}
	name := randomName("snapshot")
	saved := snapshot{ID: tagged(cmp.Or(req.Name, name)), Named: req.Name != "", Source: c.box.Workspace}
	if err := c.checkSnapshotName(saved.ID); err != nil {
		return err
	}
	_, err = c.box.ws.Checkpoint(ctx, api.CheckpointRequest{Label: "snapshot " + saved.ID})
	if err != nil {
		return err
	}
	// It expires unless it comes to be recorded.
	ws, err := copyOf(ctx, c.box.ws, api.ForkRequest{
		Name: "e2b-" + name, Labels: without(c.box.info.Labels),
		TTLMS: c.withinBounds(snapshotAwake), OnExpiry: api.ExpireRemove,
	})
	if err != nil {
		return err
	}
	saved.Workspace, saved.Created = ws.ID(), time.Now()
	if err := c.keep(context.WithoutCancel(ctx), saved, ws); err != nil {
		return errors.Join(err, discard(context.WithoutCancel(ctx), ws))
	}
	return c.reply(http.StatusCreated, saved.describe())
}

// without returns the labels that drop all of a source's from its fork.
func without(labels map[string]string) map[string]string {
	dropped := map[string]string{}
	for key := range labels {
		dropped[key] = ""
	}
	return dropped
}

// keep records a snapshot in place of any that had its name.
func (c *call) keep(ctx context.Context, saved snapshot, ws *berth.Workspace) error {
	if err := ws.Stop(ctx); err != nil {
		return err
	}
	older, err := c.snapshots().find(ctx, saved.ID)
	if err != nil && !fault.Is(err, fault.NotFound) {
		return err
	}
	_, err = ws.SetTTL(ctx, api.TTLRequest{TTLMS: c.withinBounds(snapshotAwake), OnExpiry: api.ExpireStop})
	if err == nil {
		err = c.snapshots().put(ctx, saved, false)
	}
	if err == nil && older.Workspace != "" {
		// If another replica is forking it just now, it stays as a stopped workspace.
		_ = c.release(ctx, older)
	}
	return err
}

// release removes a snapshot's workspace, if that is still there.
func (c *call) release(ctx context.Context, saved snapshot) error {
	ws, err := c.tenant.Get(ctx, saved.Workspace)
	if fault.Is(err, fault.NotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if err := discard(ctx, ws); err != nil {
		return err
	}
	return c.bury(ctx, c.who.Tenant, saved.Workspace)
}

func (c *call) fromSnapshot(ctx context.Context, saved snapshot, req api.CreateRequest) (*berth.Workspace, error) {
	if c.forward(saved.Workspace) {
		return nil, errForwarded
	}
	source, err := c.tenant.Get(ctx, saved.Workspace)
	if err != nil {
		return nil, err
	}
	return copyOf(ctx, source, api.ForkRequest{
		Name: req.Name, Env: req.Env, Labels: req.Labels, TTLMS: req.TTLMS, OnExpiry: req.OnExpiry,
		Reach: &api.HostsRequest{Hosts: req.Hosts, OnlyHosts: req.OnlyHosts},
	})
}

func deleteSnapshot(ctx context.Context, c *call) error {
	saved, err := c.snapshots().find(ctx, c.r.PathValue("snapshot"))
	if err != nil {
		return err
	}
	if c.forward(saved.Workspace) {
		return errForwarded
	}
	if err := c.release(ctx, saved); err != nil {
		return err
	}
	return c.replyEmpty(c.snapshots().put(ctx, saved, true))
}

func listSnapshots(ctx context.Context, c *call) error {
	query, err := checkQuery(c.r.URL.RawQuery, "sandboxID", "name", "limit", "nextToken")
	if err != nil {
		return err
	}
	p, err := pageOf(query)
	if err != nil {
		return err
	}
	items, err := c.Store.Items(ctx, store.ItemQuery{Owner: c.snapshots().tenant, Kind: snapshotKind})
	if err != nil {
		return err
	}
	source, _ := splitID(query.Get("sandboxID"))
	name, selected := query.Get("name"), map[string]snapshot{}
	for _, item := range items {
		var s snapshot
		if err := json.Unmarshal(item.Value, &s); err != nil {
			return err
		}
		at := position(s.Created, s.Workspace)
		named := name == "" || s.ID == name || strings.HasPrefix(s.ID, name+":")
		if named && (!query.Has("sandboxID") || source == s.Source) && (p.after == "" || at < p.after) {
			selected[at] = s
		}
	}
	order := slices.Sorted(maps.Keys(selected))
	slices.Reverse(order)
	if len(order) > p.limit {
		order = order[:p.limit]
		c.w.Header().Set(nextHeader, order[p.limit-1])
	}
	found := make([]snapshotInfo, len(order))
	for i, at := range order {
		found[i] = selected[at].describe()
	}
	return c.reply(http.StatusOK, found)
}
