package search

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

const maxPattern = 16 << 10

func parse(p wire.Pattern) (*syntax.Regexp, error) {
	if len(p.Text) > maxPattern {
		return nil, fault.New(fault.Limit, "the pattern has %d bytes, over the limit of %d", len(p.Text), maxPattern)
	}
	flags := syntax.Perl &^ syntax.OneLine
	if p.IgnoreCase {
		flags |= syntax.FoldCase
	}
	if p.Multiline {
		flags |= syntax.DotNL
	}
	tree, err := syntax.Parse(p.Text, flags)
	if err != nil {
		return nil, fault.New(fault.Invalid, "%.300s", err).WithHint(`put \ before any of ( ) [ ] { } . * + ? | ^ $ ` +
			"that is meant literally; there is no look-around and no back-reference")
	}
	return tree, nil
}

// Canonical spells the pattern out, with its flags and classes, so that ripgrep
// takes it to mean what the built-in search does.
func Canonical(p wire.Pattern) (string, error) {
	tree, err := parse(p)
	if err != nil {
		return "", err
	}
	return tree.String(), nil
}

// matcher is a compiled pattern.
type matcher struct {
	re        *regexp.Regexp
	multiline bool
	// needles are strings of which every match holds one. Looking for them is
	// many times faster than running the expression. With folded they are in
	// lower case.
	needles []needle
	folded  bool
}

func compile(p wire.Pattern) (*matcher, error) {
	tree, err := parse(p)
	if err != nil {
		return nil, err
	}
	m := &matcher{multiline: p.Multiline}
	m.re, err = regexp.Compile(tree.String())
	if err != nil {
		return nil, fault.New(fault.Invalid, "%.300s", err)
	}
	literals := required(tree)
	m.folded = slices.ContainsFunc(literals, func(l *syntax.Regexp) bool { return l.Flags&syntax.FoldCase != 0 })
	for _, literal := range literals {
		text := []byte(string(literal.Rune))
		if m.folded {
			text = lower(nil, text)
		}
		m.needles = append(m.needles, newNeedle(text))
	}
	return m, nil
}

// required returns literals of which a match must hold one, or nil.
func required(re *syntax.Regexp) []*syntax.Regexp {
	const maxNeedles = 16
	shortest := func(set []*syntax.Regexp) int {
		if set == nil {
			return 0
		}
		return len(slices.MinFunc(set, func(a, b *syntax.Regexp) int { return len(a.Rune) - len(b.Rune) }).Rune)
	}
	var found []*syntax.Regexp
	switch re.Op {
	case syntax.OpLiteral:
		// Bytes cannot stand for a letter that has another case outside ASCII,
		// as k and s do, so the longest run without one is taken.
		folded := re.Flags&syntax.FoldCase != 0
		unfit := func(r rune) bool {
			return r == utf8.RuneError || folded && (r >= utf8.RuneSelf || strings.ContainsRune("KkSs", r))
		}
		for run := range strings.FieldsFuncSeq(string(re.Rune), unfit) {
			if runes := []rune(run); len(runes) > shortest(found) {
				found = []*syntax.Regexp{{Op: syntax.OpLiteral, Flags: re.Flags, Rune: runes}}
			}
		}
	case syntax.OpCapture, syntax.OpPlus:
		found = required(re.Sub[0])
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if set := required(sub); shortest(set) > shortest(found) {
				found = set
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			set := required(sub)
			found = append(found, set...)
			if set == nil || len(found) > maxNeedles {
				return nil
			}
		}
	default:
	}
	return found
}

// lower folds ASCII only, so that offsets stay the same.
func lower(into, text []byte) []byte {
	into = slices.Grow(into[:0], len(text))[:len(text)]
	for i, c := range text {
		if c-'A' < 26 {
			c += 'a' - 'A'
		}
		into[i] = c
	}
	return into
}

// needle is searched for by its rarest byte, which the processor can scan for
// at the speed of memory.
type needle struct {
	text []byte
	rare int
}

func newNeedle(text []byte) needle {
	const commonFirst = " \t\net0raniso,lcd/u.fpx()\"m=_1gh:bv2yAS{}TREI-CwOP4k3NDL68MF5"
	// What is not listed wraps around, to be the rarest.
	rarity := func(c byte) uint { return uint(strings.IndexByte(commonFirst, c)) }
	n := needle{text: text}
	for i, c := range text {
		if rarity(c) > rarity(text[n.rare]) {
			n.rare = i
		}
	}
	return n
}

// index returns the needle's offset at or after from, or len(text).
func (n needle) index(text []byte, from int) int {
	for at, misses := from, 0; at+len(n.text) <= len(text); at, misses = at+1, misses+1 {
		// Here the byte is not rare after all.
		if misses > 16+(at-from)/24 {
			if i := bytes.Index(text[at:], n.text); i >= 0 {
				return at + i
			}
			break
		}
		i := bytes.IndexByte(text[at+n.rare:], n.text[n.rare])
		if i < 0 {
			break
		}
		at += i
		if bytes.HasPrefix(text[at:], n.text) {
			return at
		}
	}
	return len(text)
}
