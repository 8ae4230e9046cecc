// Package clip cuts text to a number of bytes, but never inside a character.
// Bytes that are not UTF-8 count as characters of their own.
package clip

import "unicode/utf8"

// Text is what can be cut.
type Text interface{ ~string | ~[]byte }

// Head returns the longest start of text that has at most limit bytes.
func Head[T Text](text T, limit int) T {
	if len(text) <= limit {
		return text
	}
	start, _ := around(text, max(limit, 0))
	return text[:start]
}

// Tail returns the longest end of text that has at most limit bytes.
func Tail[T Text](text T, limit int) T {
	if len(text) <= limit {
		return text
	}
	_, end := around(text, len(text)-max(limit, 0))
	return text[end:]
}

// around returns the bounds of the character that a cut would split, or else the
// cut itself twice.
func around[T Text](text T, cut int) (start, end int) {
	for start = cut - 1; start >= max(0, cut-utf8.UTFMax+1); start-- {
		if !utf8.RuneStart(text[start]) {
			continue
		}
		_, size := utf8.DecodeRuneInString(string(text[start:min(len(text), start+utf8.UTFMax)]))
		if start+size > cut {
			return start, start + size
		}
		break
	}
	return cut, cut
}

// TrimEnd drops an unfinished last character, from text whose rest is not at hand.
func TrimEnd[T Text](text T) T {
	for start := len(text) - 1; start >= max(0, len(text)-utf8.UTFMax+1); start-- {
		if !utf8.RuneStart(text[start]) {
			continue
		}
		if !utf8.FullRuneInString(string(text[start:])) {
			return text[:start]
		}
		break
	}
	return text
}

// TrimStart drops the end of a character whose start is not at hand.
func TrimStart[T Text](text T) T {
	for n := 1; n < utf8.UTFMax && len(text) > 0 && !utf8.RuneStart(text[0]); n++ {
		text = text[1:]
	}
	return text
}
