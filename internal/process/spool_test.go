package process

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestTheSpoolAgreesWithTheWholeStream(t *testing.T) {
	t.Parallel()
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	var (
		s   spool
		all []byte
	)
	for range 120 {
		data := make([]byte, random.IntN(1<<random.IntN(21)+1))
		_, _ = source.Read(data)
		s.write(data)
		all = append(all, data...)
		for _, cursor := range []int{
			0, spoolHead, random.IntN(len(all) + 1), max(0, len(all)-random.IntN(2*spoolTail)),
		} {
			cursor, limit := min(cursor, len(all)), 1+random.IntN(2*spoolTail)
			out := s.read(int64(cursor), limit)
			from := cursor + int(out.Dropped)
			kept := cursor < spoolHead || cursor >= len(all)-spoolTail
			if !bytes.Equal(out.Data, all[from:out.Next]) || len(out.Data) > limit || kept != (out.Dropped == 0) ||
				len(out.Data) == 0 && cursor < len(all) {
				t.Fatalf("from %d of %d: %d bytes, dropped %d, next %d",
					cursor, len(all), len(out.Data), out.Dropped, out.Next)
			}
		}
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
