// Package shellword quotes and splits words as a shell does.
package shellword

import (
	"errors"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Quote returns text as bash or zsh would read it back, bare if it can be. No
// word can hold a NUL, so text that has one becomes nothing.
func Quote(text string) string {
	word, _ := syntax.Quote(text, syntax.LangBash)
	return word
}

// Split returns the words of a command line, without their quotes. It refuses what only
// a running shell could give a meaning, such as a variable or a pipe.
func Split(line string) ([]string, error) {
	var words []*syntax.Word
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(line)) {
		if err != nil {
			return nil, err
		}
		for node := range syntax.Preorder(word) {
			switch node.(type) {
			case *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
			default:
				return nil, errors.New("no shell reads it, so it can have no variable and no command within it")
			}
		}
		words = append(words, word)
	}
	return expand.Fields(&expand.Config{}, words...)
}
