// Package runewidth measures characters as a terminal shows them.
package runewidth

import (
	"unicode"

	"golang.org/x/text/width"
)

// Of is how many columns of a terminal a character takes: none, one or two.
func Of(r rune) int {
	if r <= unicode.MaxASCII {
		return 1
	}
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		return 0
	case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}
