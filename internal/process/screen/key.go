package screen

import "bytes"

// Key is the kind of something that a terminal sends to its program.
type Key int

// The kinds, from the one that does least.
const (
	Report Key = iota // not typed: an answer to a question, the mouse or the focus
	Move              // an arrow, Tab or a function key
	Character
	Cancel // Escape or Ctrl-C
	Enter
)

// KeyOf returns the kind that does most among those in one read of a terminal.
func KeyOf(input []byte) (most Key) {
	for len(input) > 0 {
		var key Key
		key, input = firstKey(input)
		most = max(most, key)
	}
	return most
}

func firstKey(input []byte) (_ Key, rest []byte) {
	switch {
	case input[0] != esc || len(input) == 1:
		return keyOfCode(int(input[0])), input[1:]
	case bytes.IndexByte([]byte("]P_"), input[1]) >= 0:
		return Report, nil
	case input[1] != '[':
		return Move, input[min(len(input), 3):]
	case bytes.HasPrefix(input, []byte("\x1b[200~")): // a paste
		return Character, nil
	}
	end := bytes.IndexFunc(input[2:], func(r rune) bool { return r >= '@' }) + 2
	if end < 2 {
		return Report, nil
	}
	q, rest := parseSequence(input[2:end], input[end]), input[end+1:]
	switch q.name {
	case "u": // in kitty's protocol
		const control = 5
		if q.at(0) == 'c' && q.at(1) == control {
			return Cancel, rest
		}
		return keyOfCode(q.at(0)), rest
	case "A", "B", "C", "D", "F", "H", "Z", "~":
		return Move, rest
	case "M": // the mouse, with three bytes of its own
		return Report, rest[min(len(rest), 3):]
	}
	return Report, rest
}

func keyOfCode(code int) Key {
	switch code {
	case '\r', '\n':
		return Enter
	case esc, 0x03:
		return Cancel
	case '\t':
		return Move
	}
	return Character
}
