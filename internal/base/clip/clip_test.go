package clip_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/berth/berth/internal/base/clip"
)

func TestEveryCutKeepsAllTheWholeCharactersThatFit(t *testing.T) {
	const text = "aé€😀😀€éa"
	for limit := range len(text) + 1 {
		var head, tail string
		for i := range len(text) + 1 {
			if i <= limit && utf8.ValidString(text[:i]) {
				head, tail = text[:i], text[len(text)-i:] // it reads the same both ways
			}
		}
		heads := []string{clip.Head(text, limit), string(clip.Head([]byte(text), limit)), clip.TrimEnd(text[:limit])}
		tails := []string{
			clip.Tail(text, limit), string(clip.Tail([]byte(text), limit)), clip.TrimStart(text[len(text)-limit:]),
		}
		for i := range heads {
			if heads[i] != head || tails[i] != tail {
				t.Errorf("to %d bytes: got %q and %q, want %q and %q", limit, heads[i], tails[i], head, tail)
			}
		}
	}
}

func TestBytesThatAreNotTextAreCutAtTheLimit(t *testing.T) {
	for _, b := range []string{"\x80", "\xe9", "\xff"} {
		if text := strings.Repeat(b, 9); len(clip.Head(text, 5)) != 5 || len(clip.Tail(text, 5)) != 5 {
			t.Errorf("%q was cut to %q and %q", text, clip.Head(text, 5), clip.Tail(text, 5))
		}
	}
}
