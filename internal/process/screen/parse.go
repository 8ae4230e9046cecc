package screen

import (
	"encoding/base64"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	bell = 0x07
	esc  = 0x1b
	// maxSequence is how much is kept of one escape sequence.
	maxSequence = 4 << 10
	maxTitle    = 256
)

type parserState int

const (
	inText parserState = iota
	inEscape
	inControlSequence
	// inString is within OSC, DCS, APC, PM or SOS, and inStringEnd after an ESC there.
	inString
	inStringEnd
)

type parser struct {
	state parserState
	// open is the character or the sequence that has begun and not ended.
	open []byte
}

// Write takes a program's output, which may be split anywhere.
func (s *Screen) Write(output []byte) Effects {
	s.effects = Effects{}
	for _, b := range output {
		s.take(b)
	}
	return s.effects
}

func (p *parser) enter(state parserState) { p.state, p.open = state, p.open[:0] }

func (p *parser) keep(b byte) {
	if len(p.open) < maxSequence {
		p.open = append(p.open, b)
	}
}

func (s *Screen) take(b byte) {
	p := &s.parser
	switch {
	case b == 0x18 || b == 0x1a: // CAN and SUB
		p.enter(inText)
	case p.state == inStringEnd:
		s.endString()
		s.take(esc)
		s.take(b)
	case p.state == inString && b == esc:
		p.state = inStringEnd
	case p.state == inString && b == bell && p.open[1] == ']':
		s.endString()
	case p.state == inString:
		p.keep(b)
	case b == esc:
		p.enter(inEscape)
		p.keep(b)
	case b < ' ' || b == 0x7f:
		s.control(b)
	case p.state == inText:
		s.text(b)
	case p.state == inEscape:
		s.escape(b)
	case b >= '@':
		s.controlSequence(parseSequence(p.open[2:], b))
		p.enter(inText)
	default:
		p.keep(b)
	}
}

func (s *Screen) text(b byte) {
	p := &s.parser
	if len(p.open) > 0 && utf8.RuneStart(b) {
		s.print(utf8.RuneError)
		p.enter(inText)
	}
	p.keep(b)
	if !utf8.FullRune(p.open) {
		return
	}
	char, _ := utf8.DecodeRune(p.open)
	p.enter(inText)
	if !unicode.IsControl(char) {
		s.print(char)
	}
}

func (s *Screen) control(b byte) {
	switch b {
	case bell:
		s.effects.Alerted = true
	case '\b':
		s.moveTo(s.x-1, s.y)
	case '\t':
		s.moveTo((s.x/tabWidth+1)*tabWidth, s.y)
	case '\n', '\v', '\f':
		s.lineFeed()
	case '\r':
		s.moveTo(0, s.y)
	case 0x0e: // SO
		s.set = 1
	case 0x0f: // SI
		s.set = 0
	}
}

func (s *Screen) escape(b byte) {
	p := &s.parser
	p.keep(b)
	if b < '0' { // an intermediate byte
		return
	}
	switch string(p.open[1:]) {
	case "[":
		p.state = inControlSequence
		return
	case "]", "P", "_", "^", "X":
		p.state = inString
		return
	case "7":
		s.page.saved = s.cursor
	case "8":
		s.restoreCursor()
	case "D":
		s.lineFeed()
	case "E":
		s.x = 0
		s.lineFeed()
	case "M":
		s.reverseLineFeed()
	case "c":
		s.reset()
	case "=", ">":
		s.settings.keypad = b == '='
	case "(0", "(B", ")0", ")B":
		s.graphics[p.open[1]-'('] = b == '0'
	}
	p.enter(inText)
}

func (s *Screen) endString() {
	whole := string(s.parser.open)
	s.parser.enter(inText)
	command, isCommand := strings.CutPrefix(whole, "\x1b]")
	if !isCommand {
		return
	}
	switch number, text, _ := strings.Cut(command, ";"); number {
	case "0", "2":
		if len(text) <= maxTitle && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl) {
			s.settings.title = text
		}
	case "9": // iTerm2's. With a number first it is one of ConEmu's, such as a progress bar.
		first, _, _ := strings.Cut(text, ";")
		if strings.Trim(first, "0123456789") != "" {
			s.alert(text)
		}
	case "777": // rxvt's
		if text, ok := strings.CutPrefix(text, "notify;"); ok {
			s.alert(strings.Replace(text, ";", ": ", 1))
		}
	case "99":
		s.kittyNotification(text)
	}
}

func (s *Screen) kittyNotification(command string) {
	keys, text, _ := strings.Cut(command, ";")
	for key := range strings.SplitSeq(keys, ":") {
		switch {
		case key == "e=1":
			decoded, _ := base64.StdEncoding.DecodeString(text) // as much as is valid
			text = string(decoded)
		case strings.HasPrefix(key, "p=") && key != "p=title" && key != "p=body":
			return
		}
	}
	s.alert(text)
}

func (s *Screen) alert(text string) {
	s.effects.Alerted = true
	if text != "" {
		s.effects.Alert = text
	}
}
