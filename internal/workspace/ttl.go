package workspace

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

// SetTTL sets a workspace's time to live again.
func (m *Manager) SetTTL(context.Context, store.Key, api.TTLRequest) error {
	return fault.New(fault.Unsupported, "this berth cannot expire workspaces")
}
