package record

import (
	"cmp"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/clip"
)

const maxName = 64

// CheckName accepts the names that are safe as a file name, in a branch name
// and as an argument.
func CheckName(name string) error {
	problem := ""
	switch {
	case name == "":
		problem = "is empty"
	case len(name) > maxName:
		name, problem = clip.Head(name, maxName)+"…", "is too long"
	case strings.ContainsFunc(name, func(r rune) bool { return !allowed(r) }):
		problem = "has a character that is not allowed"
	case !alphanumeric(rune(name[0])):
		problem = "does not start with a letter or a digit"
	case strings.Contains(name, ".."), strings.HasSuffix(name, "."), strings.HasSuffix(name, ".lock"):
		problem = "cannot be part of a branch name"
	default:
		return nil
	}
	return fault.New(fault.Invalid, "the workspace name %q %s", name, problem).
		WithHint("use up to %d letters, digits, '-', '_' and '.', such as fix-login; --branch takes any branch name",
			maxName)
}

func alphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// NameFrom makes a name that [CheckName] accepts out of any text.
func NameFrom(text, fallback string) string {
	name := strings.Map(func(r rune) rune {
		if allowed(r) {
			return r
		}
		return '-'
	}, text)
	name = strings.ReplaceAll(name[:min(len(name), maxName)], "..", "-")
	return cmp.Or(strings.ReplaceAll(strings.Trim(name, "-_."), ".lock", "-lock"), fallback)
}

func allowed(r rune) bool { return alphanumeric(r) || strings.ContainsRune("-_.", r) }
