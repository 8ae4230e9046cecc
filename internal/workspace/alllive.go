package workspace

import "github.com/berth/berth/internal/workspace/live"

// AllLive returns the workspaces, of any tenant, that are live in this process.
func (m *Manager) AllLive() (all []*live.Workspace) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.slots {
		if ws := s.Live(); ws != nil && !ws.Ended() {
			all = append(all, ws)
		}
	}
	return all
}
