package process

import (
	"bytes"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/api"
)

func TestTheSpoolAgreesWithTheWholeStream(t *testing.T) {
	t.Parallel()
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	dir := t.TempDir()
	s := newSpool(filepath.Join(dir, "p"))
	s.describe(api.Process{Handle: "p"})
	var (
		all []byte
		// from has the first letter of each byte's frame.
		from []byte
		// shed is where the gap after the head ends.
		shed = int64(headSize)
	)
	for range 60 {
		data := make([]byte, random.IntN(1<<random.IntN(20)+1))
		_, _ = source.Read(data)
		stream := []api.OutputStream{api.Stdout, api.Stderr}[random.IntN(2)]
		s.write(stream, data)
		all, from = append(all, data...), append(from, bytes.Repeat([]byte{frameOf(stream)}, len(data))...)
		if s.shed(s.held()-1<<20) > 0 {
			shed = segmentStart(s.segments[1].index)
		}
		reopened, err := readSpools(dir)
		if err != nil || len(reopened) != 1 || reopened[0].spool.held() != s.held() {
			t.Fatalf("reopened %+v, %v", reopened, err)
		}
		for _, cursor := range []int{0, headSize, random.IntN(len(all) + 1), max(0, len(all)-random.IntN(2<<20))} {
			cursor, limit := int64(min(cursor, len(all))), 1+random.IntN(1<<20)
			for _, out := range []page{s.read(cursor, limit), reopened[0].spool.read(cursor, limit)} {
				at := cursor + out.dropped
				kept := cursor < headSize || cursor >= shed
				if kept != (out.dropped == 0) || out.next-at > int64(limit) || out.total != int64(len(all)) ||
					len(out.runs) == 0 && cursor < out.total {
					t.Fatalf("from %d of %d: dropped %d, next %d", cursor, len(all), out.dropped, out.next)
				}
				for _, r := range out.runs {
					end := at + int64(len(r.data))
					if !bytes.Equal(r.data, all[at:end]) ||
						bytes.Count(from[at:end], []byte{frameOf(r.stream)}) != len(r.data) {
						t.Fatalf("the %s from %d to %d differs", r.stream, at, end)
					}
					at = end
				}
				if at != out.next {
					t.Fatalf("read up to %d, and next is %d", at, out.next)
				}
			}
		}
	}
	if shed == headSize {
		t.Error("nothing was shed")
	}
}

func TestRedactionDoesNotDependOnHowWritesAreSplit(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	word := func(n int) string {
		letters := make([]byte, n)
		for i := range letters {
			letters[i] = "ab"[random.IntN(2)]
		}
		return string(letters)
	}
	for range 3000 {
		secrets, text := []string{word(4), word(4 + random.IntN(5))}, word(random.IntN(40))
		var want, got strings.Builder
		for i, hiddenTo, inside := 0, 0, false; i < len(text); i++ {
			for _, secret := range secrets {
				if strings.HasPrefix(text[i:], secret) {
					hiddenTo = max(hiddenTo, i+len(secret))
				}
			}
			if i >= hiddenTo {
				want.WriteByte(text[i])
			} else if !inside {
				want.WriteString(redacted)
			}
			inside = i < hiddenTo
		}
		r := newRedactor(secrets)
		for rest := text; rest != ""; {
			n := 1 + random.IntN(min(len(rest), 7))
			got.Write(r.next([]byte(rest[:n])))
			rest = rest[n:]
		}
		got.Write(r.flush())
		if got.String() != want.String() {
			t.Fatalf("%q without %q: got %q, want %q", text, secrets, got.String(), want.String())
		}
	}
}

func TestRedactionHoldsBackOnlyWhatCouldBeASecret(t *testing.T) {
	r := newRedactor([]string{"line one\nline two\n", "no"})
	if got := string(r.next([]byte("no prompt> "))); got != "no prompt> " {
		t.Errorf("got %q", got)
	}
	if got := string(r.next([]byte("<line one\r\nline two>"))); got != "<[redacted]>" {
		t.Errorf("got %q", got)
	}
}
