package cli

import (
	"regexp"
	"sync"
)

// detachKey finds Ctrl-], as in telnet. A program may have had the terminal send it in
// kitty's form, where Caps Lock and Num Lock add to the 5, or in xterm's.
var detachKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1d|\x1b\[93(:\d*)*;(5|69|133|197)(:1)?u|\x1b\[27;5;93~`)
})

// leaveScreen undoes what a program that goes on running, or was killed, has set up.
const leaveScreen = "\x1b[?2026l" + // drawing that is held back
	"\x1b[<99u\x1b[?1047l\x1b[<99u\x1b[>4m\x1b>" + // the alternate screen, and each screen's keyboard
	"\x1b[?1;6;1000;1002;1003;1004;1006;2004;2031l\x1b[?7;25h" + // reports, wrapping and the cursor
	"\x1b[0 q\x1b[4l\x1b(B\x0f" + reset +
	"\x1b[r\x1b[999H\r\n" // a new line below all that it drew
