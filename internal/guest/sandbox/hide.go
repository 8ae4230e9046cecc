package sandbox

import "slices"

// HideProgram is the name under which [Start] executes this program again to hide
// paths from a command. A program that is started under it must call [RunHide]
// while it initialises.
const HideProgram = "berth-hide"

// CanHide reports whether a level can hide paths inside the workspace from one
// command. Landlock cannot: it only allows, so a hole in a directory would take
// in every file that is made there later.
func CanHide(level string) bool { return level == Namespaces || level == Seatbelt }

// Hiding returns the policy of a command that can neither read nor change some
// paths, which are absolute and have no symbolic link in them.
func (p Policy) Hiding(paths []string) Policy {
	p.Hide, p.hidden = slices.Concat(p.Hide, paths), paths
	return p
}
