// Package secret lets a sandbox use a secret without having it. A [Vault] gives
// out a placeholder for each value. The proxy has it put the value into requests
// for the hosts that it is bound to, and take it out of their responses. Values
// are in memory only.
package secret

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config"
)

// maxValues bounds what is remembered of a secret that keeps changing.
const maxValues = 16

// Binding is a value and the requests that may carry it.
type Binding struct {
	// Name stands for it in events and messages.
	Name  string
	Value string
	// Hosts are as [config.ParseSecretHost] takes them. Binding one does not allow it.
	Hosts []string
	// Path, if set, limits it to URLs beneath that path.
	Path string
	// ReadOnly limits it to requests that change nothing.
	ReadOnly bool
	// Headers may carry it, besides the usual authentication headers.
	Headers []string
	// Current, if set, is asked for the value at each request that uses it.
	Current func(ctx context.Context) (string, error)
}

// String keeps the value out of whatever prints a binding.
func (b Binding) String() string { return b.Name }

// Vault holds the secrets of a workspace or of one process. It is safe for
// concurrent use. A nil one stands for commands that have no sandbox, and so no
// proxy: it holds nothing, and gives out the values themselves.
type Vault struct {
	seed string
	// ancestors, if set, returns the seeds whose placeholders it takes too.
	ancestors func() []string
	// others are the vaults whose secrets it can use too.
	others []*Vault
	// numbering, if set, chooses the placeholders, so that siblings agree on them.
	numbering *Vault

	mu      sync.RWMutex
	entries []*entry
	// forChildren is their numbering.
	forChildren *Vault
}

// entry is a name with the values that callers have brought for it. Each has its own
// placeholder, so a process keeps the value of whoever started it.
type entry struct {
	name  string
	scope *scope
	slots []*slot
	// made counts the slots that there have been.
	made int
}

type slot struct {
	placeholder string
	// inherited are what the placeholder is in the vault's ancestors.
	inherited []string
	current   func(ctx context.Context) (string, error)
	// values has the one that was bound, and then the latest that current gave.
	values []string
}

// NewVault returns an empty vault. Its placeholders follow from the seed and the
// secrets' names, and not from their values, so one that was written to a file works
// again after a restart and cannot be used to guess a password.
func NewVault(seed string) *Vault { return &Vault{seed: seed} }

// Inherit has a new vault take the placeholders of other seeds for its own values, as a
// fork must for the files that it starts with. Seeds is called at most once.
func (v *Vault) Inherit(seeds func() []string) { v.ancestors = sync.OnceValue(seeds) }

// Child returns an empty vault for one process, which can use this one's secrets too.
func (v *Vault) Child() *Vault {
	if v == nil {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.forChildren == nil {
		v.forChildren = NewVault(v.seed + "/process")
	}
	return &Vault{others: []*Vault{v}, numbering: v.forChildren}
}

// Union returns a vault that can use the secrets of several.
func Union(vaults ...*Vault) *Vault { return &Vault{others: vaults} }

// Bind returns the placeholder for a value. Binding a name again replaces the
// limits of all of its values.
func (v *Vault) Bind(b Binding) (placeholder string, err error) {
	value := strings.TrimSpace(b.Value)
	if v == nil || value == "" {
		return b.Value, nil
	}
	if strings.ContainsFunc(value, unicode.IsControl) {
		return "", fault.New(fault.Invalid, "the value of %s has a line break or a control character, "+
			"so no header can carry it", b.Name).WithHint("correct the value, or do not bind it to hosts")
	}
	limits := &scope{path: strings.TrimRight(b.Path, "/"), readOnly: b.ReadOnly}
	for _, text := range b.Hosts {
		host, err := config.ParseSecretHost(text)
		if err != nil {
			return "", fmt.Errorf("binding %s: %w", b.Name, err)
		}
		limits.hosts = append(limits.hosts, host)
	}
	for _, name := range b.Headers {
		limits.headers = append(limits.headers, http.CanonicalHeaderKey(name))
	}
	var ancestors []string
	if v.ancestors != nil {
		ancestors = v.ancestors()
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	at := slices.IndexFunc(v.entries, func(e *entry) bool { return e.name == b.Name })
	if at < 0 {
		at, v.entries = len(v.entries), append(v.entries, &entry{name: b.Name})
	}
	e := v.entries[at]
	e.scope = limits
	for _, s := range e.slots {
		if s.values[0] == value {
			s.current = b.Current
			return s.placeholder, nil
		}
	}
	from := func(seed string) string { return shapedLike(value, fmt.Sprintf("%q %q %d", seed, b.Name, e.made)) }
	s := &slot{placeholder: from(v.seed), current: b.Current, values: []string{value}}
	for _, seed := range ancestors {
		s.inherited = append(s.inherited, from(seed))
	}
	if v.numbering != nil {
		s.placeholder, _ = v.numbering.Bind(Binding{Name: b.Name, Value: value}) // the value has passed
	}
	e.made++
	e.slots = append(e.slots[max(0, len(e.slots)+1-maxValues):], s)
	return s.placeholder, nil
}

// Drop makes a name's placeholders worthless, also on connections that are open.
func (v *Vault) Drop(name string) {
	if v == nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.entries = slices.DeleteFunc(v.entries, func(e *entry) bool { return e.name == name })
}

// Clear drops every secret of its own.
func (v *Vault) Clear() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.entries = nil
}

// each visits the slots that the vault can use, under their locks.
func (v *Vault) each(visit func(*Vault, *entry, *slot)) {
	if v == nil {
		return
	}
	for _, other := range v.others {
		other.each(visit)
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, e := range v.entries {
		for _, s := range e.slots {
			visit(v, e, s)
		}
	}
}

// Empty reports whether it holds no secret of its own.
func (v *Vault) Empty() bool {
	if v == nil {
		return true
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	return len(v.entries) == 0
}

// Values returns all that it can use, for redacting.
func (v *Vault) Values() (values []string) {
	v.each(func(_ *Vault, _ *entry, s *slot) { values = append(values, s.values...) })
	return values
}

// Placeholders returns all that it has given out.
func (v *Vault) Placeholders() (placeholders []string) {
	v.each(func(_ *Vault, _ *entry, s *slot) { placeholders = append(placeholders, s.placeholder) })
	if v != nil {
		v.mu.RLock()
		defer v.mu.RUnlock()
		placeholders = append(placeholders, v.forChildren.Placeholders()...)
	}
	return placeholders
}

// Covers reports whether a secret is bound to a host, which is in lower case.
func (v *Vault) Covers(host string, port uint16) (covered bool) {
	v.each(func(_ *Vault, e *entry, _ *slot) { covered = covered || e.scope.covers(host, port) })
	return covered
}

// renewed remembers a value that a slot's current gave.
func (v *Vault) renewed(s *slot, value string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if slices.Contains(s.values, value) {
		return
	}
	if len(s.values) == maxValues {
		s.values = slices.Delete(s.values, 1, 2)
	}
	s.values = append(s.values, value)
}
