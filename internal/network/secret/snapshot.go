package secret

import "github.com/berth/berth/internal/config"

// Snapshot is a vault's own secrets with their values, for the next owner of a sandbox
// that goes on running. A value that was asked for at each request stays as it was bound.
type Snapshot struct {
	Entries []entrySnapshot
	// Numbering is that of its children's placeholders.
	Numbering []entrySnapshot
}

type entrySnapshot struct {
	Name     string
	Hosts    []config.SecretHost
	Path     string
	ReadOnly bool
	Headers  []string
	Slots    []slotSnapshot
	Made     int
}

type slotSnapshot struct {
	Placeholder       string
	Inherited, Values []string
}

// Snapshot is empty for a nil vault.
func (v *Vault) Snapshot() (s Snapshot) {
	if v == nil {
		return s
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, e := range v.entries {
		saved := entrySnapshot{
			Name: e.name, Hosts: e.scope.hosts, Path: e.scope.path, ReadOnly: e.scope.readOnly,
			Headers: e.scope.headers, Made: e.made,
		}
		for _, slot := range e.slots {
			saved.Slots = append(saved.Slots, slotSnapshot{slot.placeholder, slot.inherited, slot.values})
		}
		s.Entries = append(s.Entries, saved)
	}
	s.Numbering = v.forChildren.Snapshot().Entries
	return s
}

// Restore fills a vault that has not been used yet.
func (v *Vault) Restore(s Snapshot) {
	if v == nil {
		return
	}
	for _, saved := range s.Entries {
		e := &entry{
			name: saved.Name, made: saved.Made,
			scope: &scope{hosts: saved.Hosts, path: saved.Path, readOnly: saved.ReadOnly, headers: saved.Headers},
		}
		for _, s := range saved.Slots {
			e.slots = append(e.slots, &slot{placeholder: s.Placeholder, inherited: s.Inherited, values: s.Values})
		}
		v.entries = append(v.entries, e)
	}
	if s.Numbering != nil {
		v.Child().numbering.Restore(Snapshot{Entries: s.Numbering})
	}
}
