package sandbox

import "github.com/berth/berth/provider"

// Cgroups stand for limits, none of which macOS can enforce.
type Cgroups struct{ wanted bool }

// Limit plans the limits of a workspace.
func Limit(_ string, limits provider.Limits) Cgroups { return Cgroups{limits != provider.Limits{}} }

// Delegated is true only when there is no limit.
func (c Cgroups) Delegated() bool { return !c.wanted }

// Dirs is empty.
func (Cgroups) Dirs() []string { return nil }

// Apply reports whether every limit holds.
func (c Cgroups) Apply(int) bool { return !c.wanted }
