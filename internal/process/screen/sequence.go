package screen

import (
	"fmt"
	"strings"
)

const (
	maxParameter = 1<<16 - 1
	// maxKeyboards bounds the stack of keyboard flags, and maxReply the answers to one write.
	maxKeyboards = 16
	maxReply     = 1 << 10
)

// A sequence is a control sequence: CSI, parameters and a final byte.
type sequence struct {
	// name is its private marker, intermediate bytes and final byte, such as "?h".
	name string
	// parameters may have parts, as in 38:5:1.
	parameters []string
}

func parseSequence(body []byte, final byte) sequence {
	rest := strings.TrimLeft(string(body), "<=>?")
	marker := string(body[:len(body)-len(rest)])
	parameters := strings.TrimRight(rest, ` !"#$%&'()*+,-./`)
	return sequence{
		name: marker + rest[len(parameters):] + string(rune(final)), parameters: strings.Split(parameters, ";"),
	}
}

// number reads the digits that text starts with.
func number(text string) (n int) {
	for i := 0; i < len(text) && text[i] >= '0' && text[i] <= '9'; i++ {
		n = min(n*10+int(text[i]-'0'), maxParameter)
	}
	return n
}

// at returns a parameter that is zero when it is left out.
func (q sequence) at(i int) int {
	if i >= len(q.parameters) {
		return 0
	}
	return number(q.parameters[i])
}

// count returns a parameter that is at least one.
func (q sequence) count(i int) int { return max(q.at(i), 1) }

func (s *Screen) controlSequence(q sequence) {
	if !s.move(q) && !s.edit(q) && !s.answer(q) {
		s.configure(q)
	}
}

func (s *Screen) move(q sequence) (known bool) {
	switch n := q.count(0); q.name {
	case "A":
		s.moveDown(-n)
	case "B", "e":
		s.moveDown(n)
	case "C", "a":
		s.moveTo(s.x+n, s.y)
	case "D":
		s.moveTo(s.x-n, s.y)
	case "E":
		s.x = 0
		s.moveDown(n)
	case "F":
		s.x = 0
		s.moveDown(-n)
	case "G", "`":
		s.moveTo(n-1, s.y)
	case "H", "f":
		s.address(q.count(1)-1, n-1)
	case "d":
		s.address(s.x, n-1)
	case "I":
		s.moveTo((s.x/tabWidth+n)*tabWidth, s.y)
	case "Z":
		s.moveTo(((s.x+tabWidth-1)/tabWidth-n)*tabWidth, s.y)
	case "s":
		s.page.saved = s.cursor
	case "u":
		s.restoreCursor()
	default:
		return false
	}
	return true
}

func (s *Screen) edit(q sequence) (known bool) {
	inRegion := s.y >= s.top && s.y <= s.bottom
	switch n := q.count(0); q.name {
	case "J", "?J":
		s.eraseDisplay(q.at(0))
	case "K", "?K":
		s.eraseLine(q.at(0))
	case "X":
		s.erase(s.row(), s.x, s.x+n)
	case "@":
		s.insertCells(n)
	case "P":
		s.deleteCells(n)
	case "L":
		if inRegion {
			s.insertRows(s.y, n)
		}
	case "M":
		if inRegion {
			s.deleteRows(s.y, n)
		}
	case "S":
		s.scrollUp(n)
	case "T":
		s.insertRows(s.top, n)
	case "b":
		for i := 0; i < min(n, s.width) && s.last != 0; i++ {
			s.print(s.last)
		}
	case "m":
		s.style.apply(q.parameters)
	default:
		return false
	}
	return true
}

func (s *Screen) eraseLine(how int) {
	switch {
	case how == 0 && !s.pastEnd:
		s.erase(s.row(), s.x, s.width)
	case how == 1:
		s.erase(s.row(), 0, s.x+1)
	case how == 2:
		s.erase(s.row(), 0, s.width)
	}
}

func (s *Screen) eraseDisplay(how int) {
	s.eraseLine(how)
	switch how {
	case 0:
		s.eraseRows(s.page.rows[s.y+1:])
	case 1:
		s.eraseRows(s.page.rows[:s.y])
	case 2:
		s.eraseRows(s.page.rows)
	case 3:
		s.history = nil
	}
}

// answer replies to the questions that programs wait for. It claims no extension,
// since the terminal that attaches later may not have it.
func (s *Screen) answer(q sequence) (known bool) {
	y := s.y + 1
	if s.origin {
		y -= s.top
	}
	var reply string
	switch n := q.at(0); {
	case q.name == "c" && n == 0:
		reply = "\x1b[?1;2c"
	case q.name == ">c" && n == 0:
		reply = "\x1b[>0;0;0c"
	case q.name == "n" && n == 5:
		reply = "\x1b[0n"
	case q.name == "n" && n == 6:
		reply = fmt.Sprintf("\x1b[%d;%dR", y, s.x+1)
	case q.name == "?n" && n == 6:
		reply = fmt.Sprintf("\x1b[?%d;%dR", y, s.x+1)
	case q.name == "t" && n == 18:
		reply = fmt.Sprintf("\x1b[8;%d;%dt", s.height, s.width)
	}
	if len(s.effects.Reply) < maxReply {
		s.effects.Reply = append(s.effects.Reply, reply...)
	}
	return reply != ""
}

func (s *Screen) configure(q sequence) {
	stack := &s.page.keyboard
	switch q.name {
	case "r":
		top, bottom := q.count(0)-1, min(q.at(1), s.height)-1
		if bottom < 0 {
			bottom = s.height - 1
		}
		if top < bottom {
			s.top, s.bottom = top, bottom
			s.address(0, 0)
		}
	case "h", "l":
		if q.at(0) == 4 {
			s.insert = q.name == "h"
		}
	case "?h", "?l":
		for i := range q.parameters {
			s.setMode(q.at(i), q.name == "?h")
		}
	case "!p":
		s.top, s.bottom, s.insert, s.cursor = 0, s.height-1, false, cursor{x: s.x, y: s.y}
		s.settings.set(showCursor, true)
		s.settings.set(cursorKeys, false)
	case " q":
		s.settings.cursorShape = q.at(0)
	case ">m":
		if q.at(0) == 4 || q.at(0) == 0 {
			s.settings.otherKeys = q.at(1)
		}
	case ">u":
		*stack = append((*stack)[max(0, len(*stack)-maxKeyboards):], q.at(0))
	case "<u":
		*stack = (*stack)[:max(0, len(*stack)-q.count(0))]
	case "=u":
		s.page.setKeyboard(q.at(0), q.count(1))
	}
}

func (p *page) keyboardFlags() int {
	if len(p.keyboard) == 0 {
		return 0
	}
	return p.keyboard[len(p.keyboard)-1]
}

func (p *page) setKeyboard(flags, how int) {
	switch how {
	case 2:
		flags |= p.keyboardFlags()
	case 3:
		flags = p.keyboardFlags() &^ flags
	}
	p.keyboard = append(p.keyboard[:max(0, len(p.keyboard)-1)], flags)
}

func (s *Screen) setMode(mode int, on bool) {
	switch mode {
	case 6:
		s.origin = on
		s.address(0, 0)
	case 47, 1047, 1049:
		s.switchPage(on, mode == 1049)
	default:
		s.settings.set(mode, on)
		s.tookPastes = s.tookPastes || s.TakesPastes()
	}
}

func (s *Screen) switchPage(alternate, withCursor bool) {
	switch {
	case alternate == (s.page == &s.alt):
	case alternate:
		s.main.saved = s.cursor
		s.page, s.alt.keyboard = &s.alt, nil
		s.eraseRows(s.alt.rows)
	default:
		s.page = &s.main
		if withCursor {
			s.restoreCursor()
		}
	}
}
