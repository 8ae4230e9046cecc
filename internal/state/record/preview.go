package record

import (
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/store"
)

// PreviewKind is that of the items, outside every tenant, which hold a [Preview] by its id.
const PreviewKind = "preview"

// Preview is the stored form of one. It works for as long as it is stored and has not expired.
type Preview struct {
	Tenant    string `json:"tenant"`
	Workspace string `json:"workspace"`
	// Token names the one that asked for it, and takes it along when it is revoked.
	Token string `json:"token,omitempty"`
	api.URL
}

// Key is its workspace's.
func (p Preview) Key() store.Key { return store.Key{Tenant: p.Tenant, ID: p.Workspace} }

// Expired reports whether its time is over.
func (p Preview) Expired() bool { return !time.Now().Before(p.Expires) }

// Deletion is the change that ends it.
func (p Preview) Deletion() store.Change {
	return store.Change{Item: store.Item{Kind: PreviewKind, Name: p.ID}, Delete: true}
}
