package sandbox

import "slices"

// VeilProgram is the name under which [Start] executes this program again for a
// veiled command. A program that finds itself so called must call [RunVeil]
// while it initialises.
const VeilProgram = "berth-veil"

// CanVeil reports whether a level can hide paths inside the workspace from one
// command. Landlock cannot: it only allows, so a hole in a directory would take
// in every file that is made there later.
func CanVeil(level string) bool { return level == Namespaces || level == Seatbelt }

// Veil returns the policy of a command that can neither read nor change some
// paths, which are absolute and have no symbolic link in them.
func (p Policy) Veil(paths []string) Policy {
	p.Hide, p.veiled = slices.Concat(p.Hide, paths), paths
	return p
}
