// Package shellword keeps a path or a branch one word in a command that is
// shown for the user to run.
package shellword

import "mvdan.cc/sh/v3/syntax"

// Quote returns text as bash or zsh would read it back, bare if it can be. No
// word can hold a NUL, so text that has one becomes nothing.
func Quote(text string) string {
	word, _ := syntax.Quote(text, syntax.LangBash)
	return word
}
