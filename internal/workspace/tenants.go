package workspace

import (
	"context"

	"github.com/berth/berth/store"
)

const enrolledKind = "workspace-tenant"

// enrol makes sure that [Manager.Tenants] has a tenant.
func (m *Manager) enrol(tenant string) {
	if _, done := m.enrolled.LoadOrStore(tenant, true); done {
		return
	}
	m.Later("note a tenant", func() error {
		ctx := context.Background()
		if _, err := m.Store.Item(ctx, System, enrolledKind, tenant); err == nil {
			return nil
		}
		change := store.Change{Item: store.Item{Kind: enrolledKind, Name: tenant}}
		_, err := m.Store.Apply(ctx, store.Batch{Owner: System, Changes: []store.Change{change}})
		if err != nil {
			m.enrolled.Delete(tenant)
		}
		return err
	})
}

// Tenants names those that have started a sandbox, whether or not they still have a token.
func (m *Manager) Tenants(ctx context.Context) (names []string, _ error) {
	items, err := m.Store.Items(ctx, store.ItemQuery{Owner: System, Kind: enrolledKind})
	for _, item := range items {
		names = append(names, item.Name)
	}
	return names, err
}
