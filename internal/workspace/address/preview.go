package address

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/network/ingress"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// A preview's host is ID+SIGNATURE.DOMAIN. The secret is in the name, and not in a path or
// a cookie, so that absolute paths, WebSockets and frames on other sites need nothing more.
// The signature keeps guesses from the store, and the stored item is what expires and is
// revoked. An id starts with a digest of its workspace's key, which lists them together.
const (
	prefixSize, idSize, signatureSize = 8, 20, 26

	usualTTL, longestTTL = time.Hour, 7 * 24 * time.Hour
	maxPreviews          = 1000
	// recheckEvery is how soon a revocation ends a response or a WebSocket that is under way.
	recheckEvery = time.Second
	pruneEvery   = time.Hour
)

func spell(sum []byte, size int) string {
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum)[:size])
}

func prefixOf(key store.Key) string {
	sum := sha256.Sum256([]byte(key.Tenant + "\x00" + key.ID))
	return spell(sum[:], prefixSize)
}

// sign uses a key that all who share the store agree on.
func (g *Gateway) sign(ctx context.Context, id string) (string, error) {
	const kind, name = "installation", "preview-key"
	for g.signingKey.Load() == nil {
		item, err := g.m.Store.Item(ctx, workspace.System, kind, name)
		if err == nil {
			g.signingKey.Store(&item.Value)
		} else if fault.Is(err, fault.NotFound) {
			err = g.apply(ctx, store.Change{
				Item: store.Item{Kind: kind, Name: name, Value: []byte(rand.Text())}, Compare: true,
			})
		}
		if err != nil && !fault.Is(err, fault.StaleRead) {
			return "", err
		}
	}
	mac := hmac.New(sha256.New, *g.signingKey.Load())
	mac.Write([]byte(id))
	return spell(mac.Sum(nil), signatureSize), nil
}

func (g *Gateway) apply(ctx context.Context, changes ...store.Change) error {
	_, err := g.m.Store.Apply(ctx, store.Batch{Owner: workspace.System, Changes: changes})
	return err
}

func (g *Gateway) newPreview(ctx context.Context, key store.Key, at api.Endpoint, ttlMS int64) (api.URL, error) {
	ttl := usualTTL
	if ttlMS < 0 || ttlMS > longestTTL.Milliseconds() {
		return api.URL{}, fault.New(fault.Invalid, "a preview cannot last for that time").
			WithHint("choose one of up to %d hours", int(longestTTL.Hours()))
	} else if ttlMS > 0 {
		ttl = time.Duration(ttlMS) * time.Millisecond
	}
	if err := g.makeRoom(ctx, key); err != nil {
		return api.URL{}, err
	}
	id := prefixOf(key) + strings.ToLower(rand.Text()[:idSize-prefixSize])
	signature, err := g.sign(ctx, id)
	if err != nil {
		return api.URL{}, err
	}
	made := api.URL{Endpoint: at, ID: id, Expires: time.Now().Add(ttl).UTC()}
	stored := record.Preview{Tenant: key.Tenant, Workspace: key.ID, Token: caller.From(ctx).Token, URL: made}
	value, _ := json.Marshal(stored) // strings and numbers always encode
	err = g.apply(ctx, store.Change{Item: store.Item{Kind: record.PreviewKind, Name: id, Value: value}, Compare: true})
	if err != nil {
		return api.URL{}, err
	}
	made.URL = g.previews.Scheme + "://" + id + signature + "." + g.previews.Host + "/"
	return made, nil
}

// makeRoom deletes a workspace's expired previews, and now and then everybody's.
func (g *Gateway) makeRoom(ctx context.Context, key store.Key) error {
	if now := time.Now().Unix(); now-g.pruned.Load() > int64(pruneEvery.Seconds()) {
		g.pruned.Store(now)
		g.m.Later("delete expired previews", func() error {
			ctx := context.WithoutCancel(ctx)
			all, err := g.stored(ctx, store.ItemQuery{})
			if err != nil {
				return err
			}
			return g.drop(ctx, all, record.Preview.Expired)
		})
	}
	own, err := g.previewsOf(ctx, key)
	if err == nil {
		err = g.drop(ctx, own, record.Preview.Expired)
	}
	if err == nil && len(slices.DeleteFunc(own, record.Preview.Expired)) >= maxPreviews {
		return fault.New(fault.Limit, "the workspace has %d previews, which is the most", maxPreviews).
			WithHint("revoke some with berth previews, or use them for longer")
	}
	return err
}

func (g *Gateway) stored(ctx context.Context, q store.ItemQuery) ([]record.Preview, error) {
	q.Owner, q.Kind = workspace.System, record.PreviewKind
	items, err := g.m.Store.Items(ctx, q)
	all := make([]record.Preview, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		err = json.Unmarshal(items[i].Value, &all[i])
	}
	return all, err
}

func (g *Gateway) previewsOf(ctx context.Context, key store.Key) (own []record.Preview, _ error) {
	const page = 100
	prefix := prefixOf(key)
	for after := prefix; strings.HasPrefix(after, prefix); {
		found, err := g.stored(ctx, store.ItemQuery{After: after, Limit: page})
		if err != nil || len(found) == 0 {
			return own, err
		}
		after = found[len(found)-1].ID
		own = append(own, slices.DeleteFunc(found, func(p record.Preview) bool { return p.Key() != key })...)
	}
	return own, nil
}

func (g *Gateway) drop(ctx context.Context, among []record.Preview, chosen func(record.Preview) bool) error {
	var changes []store.Change
	for _, p := range among {
		if chosen(p) {
			changes = append(changes, p.Deletion())
		}
	}
	if changes == nil {
		return nil
	}
	return g.apply(ctx, changes...)
}

func listOf(previews []record.Preview, chosen func(record.Preview) bool) api.PreviewList {
	list := api.PreviewList{Previews: []api.URL{}}
	for _, p := range previews {
		if !p.Expired() && chosen(p) {
			list.Previews = append(list.Previews, p.URL)
		}
	}
	slices.SortFunc(list.Previews, func(a, b api.URL) int { return a.Expires.Compare(b.Expires) })
	return list
}

// Previews lists those of a workspace that still work.
func (g *Gateway) Previews(ctx context.Context, key store.Key) (api.PreviewList, error) {
	own, err := g.previewsOf(ctx, key)
	return listOf(own, func(record.Preview) bool { return true }), err
}

// Revoke ends previews of a workspace, and returns them.
func (g *Gateway) Revoke(ctx context.Context, key store.Key, req api.RevokePreviewsRequest) (api.PreviewList, error) {
	id := strings.TrimSpace(req.ID)
	if req.All == (id != "") {
		return api.PreviewList{}, fault.New(fault.Invalid, "it is not clear which previews to revoke").
			WithHint("give one's id or URL, or ask for all")
	}
	if whole, err := url.Parse(id); err == nil && len(whole.Host) > idSize {
		id = whole.Host[:idSize]
	}
	own, err := g.previewsOf(ctx, key)
	if err != nil {
		return api.PreviewList{}, err
	}
	chosen := func(p record.Preview) bool { return req.All || strings.EqualFold(p.ID, id) }
	if !req.All && !slices.ContainsFunc(own, chosen) {
		return api.PreviewList{}, fault.New(fault.NotFound, "the workspace has no preview %.*q", idSize, id).
			WithHint("it may have expired or been revoked; berth previews lists the others")
	}
	return listOf(own, chosen), g.drop(ctx, own, chosen)
}

// previewAt fails alike for a host that never worked and one that no longer does.
func (g *Gateway) previewAt(ctx context.Context, host string) (p record.Preview, _ error) {
	unknown := ingress.Refuse(http.StatusNotFound, "This preview has expired, has been revoked or never existed.")
	first, domain, _ := strings.Cut(ingress.Hostname(host), ".")
	if g.previews == nil || domain != ingress.Hostname(g.previews.Host) || len(first) != idSize+signatureSize {
		return p, unknown
	}
	signature, err := g.sign(ctx, first[:idSize])
	if err != nil {
		return p, err
	}
	if !hmac.Equal([]byte(signature), []byte(first[idSize:])) {
		return p, unknown
	}
	item, err := g.m.Store.Item(ctx, workspace.System, record.PreviewKind, first[:idSize])
	if err == nil {
		err = json.Unmarshal(item.Value, &p)
	}
	if fault.Is(err, fault.NotFound) || err == nil && p.Expired() {
		return p, unknown
	}
	return p, err
}

// Elsewhere may have another process answer for a workspace, and reports whether it did.
type Elsewhere = func(w http.ResponseWriter, r *http.Request, key store.Key) bool

// ServePreview answers a request for a preview's host, until the preview ends.
func (g *Gateway) ServePreview(w http.ResponseWriter, r *http.Request, elsewhere Elsewhere) {
	p, err := g.previewAt(r.Context(), r.Host)
	if err != nil {
		ingress.Fail(w, err, true)
		return
	}
	if elsewhere != nil && elsewhere(w, r, p.Key()) {
		return
	}
	ctx, cancel := context.WithDeadline(r.Context(), p.Expires)
	defer cancel()
	defer time.AfterFunc(recheckEvery, func() { g.awaitRevocation(ctx, p.ID); cancel() }).Stop()
	g.Proxy(w, r.WithContext(ctx), p.Key(), p.Endpoint)
}

// awaitRevocation also returns when the store cannot tell, or the context has ended.
func (g *Gateway) awaitRevocation(ctx context.Context, id string) {
	const patience = 30 * time.Second
	for seen := time.Now(); time.Since(seen) < patience; {
		asking, cancel := context.WithTimeout(ctx, patience)
		_, err := g.m.Store.Item(asking, workspace.System, record.PreviewKind, id)
		cancel()
		if fault.Is(err, fault.NotFound) {
			return
		} else if err == nil {
			seen = time.Now()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(recheckEvery):
		}
	}
}
