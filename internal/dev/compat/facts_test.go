package compat

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// facts is a set of lines of the form "SUBJECT: CLAIM". A claim that starts with
// "requires" is a demand on the user, which may go but not come. Any other is a
// promise, which may come but not go.
type facts map[string]bool

func (f facts) add(subject, format string, args ...any) {
	f[subject+": "+fmt.Sprintf(format, args...)] = true
}

func (f facts) text() []byte {
	return []byte(strings.Join(slices.Sorted(maps.Keys(f)), "\n") + "\n")
}

func parseFacts(text []byte) facts {
	f := facts{}
	for line := range strings.Lines(string(text)) {
		f[strings.TrimSpace(line)] = true
	}
	return f
}

// breaks lists how now fails someone who relied on promised.
func breaks(promised, now facts) (found []string) {
	claims := map[string][]string{}
	for fact := range promised {
		subject, claim, _ := strings.Cut(fact, ": ")
		claims[subject] = append(claims[subject], claim)
		if !now[fact] && !strings.HasPrefix(claim, "requires ") {
			found = append(found, "gone: "+fact)
		}
	}
	for fact := range now {
		subject, claim, _ := strings.Cut(fact, ": ")
		old, known := claims[subject]
		if known && strings.HasPrefix(claim, "requires ") &&
			!slices.ContainsFunc(old, func(was string) bool { return implies(was, claim) }) {
			found = append(found, "new: "+fact)
		}
	}
	slices.Sort(found)
	return found
}

// implies reports whether meeting one demand meets another: the same one, or a
// looser bound of the form "requires at most N THINGS".
func implies(was, is string) bool {
	var (
		sides, things [2]string
		bounds        [2]float64
	)
	for i, claim := range []string{was, is} {
		if _, err := fmt.Sscanf(claim, "requires at %s %g %s", &sides[i], &bounds[i], &things[i]); err != nil {
			return was == is
		}
	}
	return sides[0] == sides[1] && things[0] == things[1] &&
		(bounds[0] == bounds[1] || bounds[0] < bounds[1] == (sides[0] == "most"))
}

// edit is one change to a sample, and whether it breaks the sample's users.
type edit struct {
	name, old, new string
	breaking       bool
}

// judge checks that of a sample's edits exactly the breaking ones are caught.
func judge(t *testing.T, sample string, describe func(string) facts, edits []edit) {
	t.Helper()
	promised := parseFacts(describe(sample).text())
	for _, e := range edits {
		if !strings.Contains(sample, e.old) {
			t.Fatalf("%s: the sample has no %q", e.name, e.old)
		}
		if found := breaks(promised,
			describe(strings.Replace(sample, e.old, e.new, 1))); (len(found) > 0) != e.breaking {
			t.Errorf("%s: breaking is %v, but the check found %q", e.name, e.breaking, found)
		}
	}
}
