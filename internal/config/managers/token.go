package managers

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Some registries take a token as a segment of a URL's path, where only its place or its
// randomness tells it from a name.

// tokenLabels are the segments after which such a registry expects the token.
var tokenLabels = []string{"t", "auth", "token", "tokens", "priv", "key", "apikey", "secret"}

// pieces finds what names are made of: words, capitalised or not, acronyms and numbers.
var pieces = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+|[0-9]+`) })

// looksLikeToken reports whether some part of a segment is more like chance than a name.
func looksLikeToken(segment string) bool {
	if strings.HasPrefix(segment, "$") || strings.HasPrefix(segment, "{") {
		return false // a variable, or a place that the tool fills in
	}
	parts := strings.FieldsFunc(segment, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	has := func(kind func(rune) bool) bool { return strings.ContainsFunc(segment, kind) }
	mixed := len(segment) >= 16 && has(unicode.IsUpper) && has(unicode.IsLower) && has(unicode.IsDigit)
	return mixed && strings.Count(segment, "-") < 2 || isUUID(segment) || slices.ContainsFunc(parts, isRandom)
}

func isRandom(part string) bool {
	const shortest, longestName = 8, 24
	if len(part) < shortest {
		return false
	}
	count := len(pieces().FindAllString(part, -1))
	digits := strings.ContainsAny(part, "0123456789")
	choppy := count >= 4 && (len(part) < 3*count || digits && len(part) < 4*count)
	hex := count > 1 && strings.Trim(strings.ToLower(part), "0123456789abcdef") == ""
	consonants := strings.FieldsFunc(strings.ToLower(part), func(r rune) bool {
		return strings.ContainsRune("aeiouy0123456789", r)
	})
	unspeakable := len(part) >= 12 && slices.ContainsFunc(consonants, func(run string) bool { return len(run) > 6 })
	return choppy || hex || unspeakable || len(part) > longestName && (digits || count == 1)
}

func isUUID(segment string) bool {
	return len(segment) == 36 && strings.Count(segment, "-") == 4 &&
		strings.Trim(strings.ToLower(segment), "0123456789abcdef-") == ""
}
