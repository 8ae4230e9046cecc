package screen

import (
	"bytes"
	"fmt"
	"slices"
)

// Private modes, by their numbers in xterm's ctlseqs.
const (
	cursorKeys     = 1
	autoWrap       = 7
	showCursor     = 25
	bracketedPaste = 2004
)

// keptModes are those that a terminal which attaches is given. Those from 1000 to
// 1007 are about the mouse and the focus, and 2031 reports a change of theme.
var keptModes = [...]int{cursorKeys, autoWrap, showCursor, 1000, 1002, 1003, 1004, 1006, 1007, bracketedPaste, 2031}

// settings are how a program has set its terminal up. The zero value is a new terminal's.
type settings struct {
	// flipped says which of keptModes differ from their defaults.
	flipped     [len(keptModes)]bool
	keypad      bool
	cursorShape int
	// otherKeys is the level of xterm's modifyOtherKeys.
	otherKeys int
	title     string
}

func onByDefault(mode int) bool { return mode == autoWrap || mode == showCursor }

func (s *settings) has(mode int) bool {
	return s.flipped[slices.Index(keptModes[:], mode)] != onByDefault(mode)
}

func (s *settings) set(mode int, on bool) {
	if i := slices.Index(keptModes[:], mode); i >= 0 {
		s.flipped[i] = on != onByDefault(mode)
	}
}

// change writes what takes a terminal from these settings to others.
func (s *settings) change(out *bytes.Buffer, to settings) {
	// Off comes first, because turning off one of the mouse's modes turns off all.
	for _, final := range "lh" {
		for _, mode := range keptModes {
			if on := to.has(mode); on != s.has(mode) && on == (final == 'h') {
				fmt.Fprintf(out, "\x1b[?%d%c", mode, final)
			}
		}
	}
	if to.keypad && !s.keypad {
		out.WriteString("\x1b=")
	} else if s.keypad && !to.keypad {
		out.WriteString("\x1b>")
	}
	if to.cursorShape != s.cursorShape {
		fmt.Fprintf(out, "\x1b[%d q", to.cursorShape)
	}
	if to.otherKeys != s.otherKeys {
		fmt.Fprintf(out, "\x1b[>4;%dm", to.otherKeys)
	}
	if to.title != s.title {
		fmt.Fprintf(out, "\x1b]2;%s\a", to.title)
	}
	*s = to
}
