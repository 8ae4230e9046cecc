package screen

import (
	"bytes"
	"fmt"
	"strings"
)

// A colour is the default when zero. Else its top byte is its kind.
type colour uint32

const (
	// A named colour keeps its SGR parameter for the foreground, such as 31.
	named colour = (iota + 1) << 24
	indexed
	direct
	kindMask colour = 0xff << 24
)

const (
	underline = 4
	// toBackground is what a background's parameter has more than the foreground's.
	toBackground = 10
)

type style struct {
	foreground, background colour
	// attributes has bit n set for the SGR parameter n, from 1 (bold) to 9 (crossed out).
	attributes uint16
}

// apply takes the parameters of SGR.
func (s *style) apply(parameters []string) {
	for len(parameters) > 0 {
		n := number(parameters[0])
		_, parts, hasParts := strings.Cut(parameters[0], ":")
		parameters = parameters[1:]
		switch {
		case n == 0:
			*s = style{}
		case n == underline && parts == "0":
			s.attributes &^= 1 << underline
		case n <= 9:
			s.attributes |= 1 << n
		case n == 22: // neither bold nor faint
			s.attributes &^= 1<<1 | 1<<2
		case n >= 23 && n <= 29:
			s.attributes &^= 1 << (n - 20)
		case n >= 30 && n <= 37, n >= 90 && n <= 97:
			s.foreground = named | colour(n)
		case n >= 40 && n <= 47, n >= 100 && n <= 107:
			s.background = named | colour(n-toBackground)
		case n == 39, n == 49:
			s.setColour(n-1, 0)
		case (n == 38 || n == 48 || n == 58) && hasParts:
			s.setColour(n, colourOfParts(strings.Split(parts, ":")))
		case n == 38, n == 48, n == 58:
			var c colour
			c, parameters = takeColour(parameters)
			s.setColour(n, c)
		}
	}
}

// setColour ignores 58, the underline's.
func (s *style) setColour(parameter int, c colour) {
	switch parameter {
	case 38:
		s.foreground = c
	case 48:
		s.background = c
	}
}

func colourOfParts(parts []string) colour {
	if len(parts) > 4 { // the second names a colour space
		parts = append(parts[:1], parts[2:]...)
	}
	c, _ := takeColour(parts)
	return c
}

func takeColour(parameters []string) (c colour, rest []string) {
	at := func(i int) colour { return colour(number(parameters[i]) & 0xff) }
	switch {
	case len(parameters) >= 2 && at(0) == 5:
		return indexed | at(1), parameters[2:]
	case len(parameters) >= 4 && at(0) == 2:
		return direct | at(1)<<16 | at(2)<<8 | at(3), parameters[4:]
	}
	return 0, nil
}

// write selects the style, whichever was selected before.
func (s style) write(out *bytes.Buffer) {
	out.WriteString("\x1b[0")
	for n := 1; n <= 9; n++ {
		if s.attributes&(1<<n) != 0 {
			fmt.Fprintf(out, ";%d", n)
		}
	}
	s.foreground.write(out, 0)
	s.background.write(out, toBackground)
	out.WriteByte('m')
}

func (c colour) write(out *bytes.Buffer, offset int) {
	switch value := int(c &^ kindMask); c & kindMask {
	case named:
		fmt.Fprintf(out, ";%d", value+offset)
	case indexed:
		fmt.Fprintf(out, ";%d;5;%d", 38+offset, value)
	case direct:
		fmt.Fprintf(out, ";%d;2;%d;%d;%d", 38+offset, value>>16, value>>8&0xff, value&0xff)
	}
}
