// Package hostname tells what it can of a host's name without looking it up.
package hostname

import (
	"slices"
	"strings"
)

// LooksPrivate reports whether a name in lower case is one that the public DNS does not
// have, or an address in any spelling.
func LooksPrivate(name string) bool {
	labels := strings.Split(strings.TrimSuffix(name, "."), ".")
	last := labels[len(labels)-1]
	private := strings.Fields("internal local localhost localdomain lan home corp arpa svc")
	return len(labels) == 1 || last == "" || last[0] >= '0' && last[0] <= '9' || slices.Contains(private, last)
}
