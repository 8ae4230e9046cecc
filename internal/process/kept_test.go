package process_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/process"
)

// transcript follows a process to its end, and spells out each item.
func (f *fixture) transcript(p *process.Process, req api.FollowRequest) (items []string) {
	f.Helper()
	for chunk, err := range p.Chunks(f.Context(), req) {
		f.must(err)
		switch {
		case chunk.Process != nil:
			items = append(items, fmt.Sprint(chunk.Process.Reason, "@", chunk.Next))
		case chunk.Dropped > 0:
			items = append(items, fmt.Sprint("gap ", chunk.Dropped, "@", chunk.Next))
		default:
			items = append(items, fmt.Sprint(chunk.Stream, " ", string(chunk.Data), chunk.Text, "@", chunk.Next))
		}
	}
	return items
}

func sizeOf(t *testing.T, dir string) (size int64) {
	t.Helper()
	err := filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return size
}

func TestOutputOutlastsItsOwnerWithStreamsApartAndSecretsRedacted(t *testing.T) {
	t.Parallel()
	next, dir := leases(t), filepath.Join(t.TempDir(), "output")
	f := setUp(t, process.Options{Lease: next(), Dir: dir})
	spec := process.Spec{Apart: true, Stdin: true, Secrets: []string{"hunter2"}, Tag: "build"}
	p := f.sh("printf one; read _; printf hunter2 >&2; read _; printf three; sleep 600", spec)
	for _, text := range []string{"one", "[redacted]"} {
		f.expect(p, text)
		f.must(p.Feed(t.Context(), strings.NewReader("\n"), false))
	}
	f.expect(p, "three")
	done := f.sh("printf bye; exit 3", process.Spec{})
	f.wait(done)

	// A power cut may leave half a frame.
	file, err := os.OpenFile(filepath.Join(dir, p.Handle()), os.O_APPEND|os.O_WRONLY, 0)
	f.must(err)
	_, err = file.WriteString("o\x00\x00\x00\x09tor")
	f.must(err)
	f.must(file.Close())

	check := func(s *process.Supervisor) {
		t.Helper()
		lost, err := s.Get(p.Handle())
		f.must(err)
		want := []string{"stdout one@3", "stderr [redacted]@13", "stdout three@18", "lost@18"}
		if got := f.transcript(lost, api.FollowRequest{}); !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
		want = []string{"stderr edacted]@13", "lost@18"}
		if got := f.transcript(lost, api.FollowRequest{Cursor: 5, Stream: api.Stderr}); !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
		list := s.List()
		if len(list) != 2 || list[0].Tag != "build" || list[0].PID != p.Info().PID || *list[1].ExitCode != 3 ||
			!slices.Equal(list[0].Command, p.Info().Command) {
			t.Errorf("listed %+v", list)
		}
	}
	for range 2 {
		l := next()
		stored, err := process.Stored(t.Context(), l.Store(), l.Key(), dir)
		f.must(err)
		check(stored)
		resumed := process.New(f.client, process.Options{Lease: l, Dir: dir})
		f.must(resumed.Recover(t.Context()))
		check(resumed)

		// What an owner that has lost its lease still writes changes nothing.
		file, err := os.OpenFile(filepath.Join(dir, p.Handle()), os.O_APPEND|os.O_WRONLY, 0)
		f.must(err)
		_, err = file.WriteString("o\x00\x00\x00\x04late")
		f.must(errors.Join(err, file.Close()))
	}
	raw, err := os.ReadFile(filepath.Join(dir, p.Handle()))
	if f.must(err); strings.Contains(string(raw), "hunter2") {
		t.Error("a secret is on the disk")
	}
}

func TestTheBudgetTakesFromAFloodBeforeItTakesFromOthers(t *testing.T) {
	t.Parallel()
	const budget, log = 8 << 20, 3_400_000
	dir := filepath.Join(t.TempDir(), "output")
	f := setUp(t, process.Options{Dir: dir, Budget: budget})
	printing := func(n int) *process.Process {
		p := f.sh(fmt.Sprint("head -c ", n, " /dev/zero"), process.Spec{})
		f.wait(p)
		return p
	}
	missing := func(p *process.Process) (dropped int64) {
		var kept int64
		for chunk, err := range p.Chunks(t.Context(), api.FollowRequest{}) {
			f.must(err)
			kept, dropped = kept+int64(len(chunk.Data)), dropped+chunk.Dropped
		}
		if total := p.Info().OutputBytes; kept+dropped != total || sizeOf(t, dir) > budget+(256<<10) {
			t.Errorf("%d kept and %d dropped of %d, in %d on disk", kept, dropped, total, sizeOf(t, dir))
		}
		return dropped
	}
	first, flood := printing(log), printing(30<<20)
	if missing(first) != 0 || missing(flood) == 0 {
		t.Errorf("the log lacks %d bytes, and the flood %d", missing(first), missing(flood))
	}
	second, third := printing(log), printing(log)
	if missing(first) == 0 || missing(second)+missing(third) != 0 {
		t.Errorf("the logs lack %d, %d and %d bytes", missing(first), missing(second), missing(third))
	}
}

func TestOutputStaysInMemoryWhenTheDiskRefusesIt(t *testing.T) {
	t.Parallel()
	f := setUp(t, process.Options{Dir: filepath.Join(t.TempDir(), "removed", "output")})
	p := f.sh("head -c 500000 /dev/zero", process.Spec{})
	f.ends(p, api.EndExited, 0)
	if got := len(output(p)); got != 500000 {
		t.Errorf("kept %d bytes", got)
	}
}

func TestTextHasWholeCharactersAndResumesBetweenThem(t *testing.T) {
	f := parallel(t)
	p := f.sh(`printf 'a\303'; read _; printf '\251\377\303'`, process.Spec{Stdin: true})
	f.expect(p, "a\303")
	for chunk, err := range p.Chunks(t.Context(), api.FollowRequest{Text: true}) {
		if f.must(err); chunk.Text != "a" || chunk.Next != 1 {
			t.Errorf("got %+v", chunk)
		}
		break
	}
	f.must(p.Feed(t.Context(), nil, true))
	f.wait(p)
	want := []string{"stdout é\uFFFD@4", "stdout \uFFFD@5", "exited@5"}
	if got := f.transcript(p, api.FollowRequest{Text: true, Cursor: 1}); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAFollowerHearsOfAnExitThatLeavesOthersRunning(t *testing.T) {
	f := parallel(t)
	p := f.sh("sleep 600 & printf done; exit 4", process.Spec{})
	var seen []string
	for chunk, err := range p.Chunks(t.Context(), api.FollowRequest{}) {
		f.must(err)
		if chunk.Process == nil {
			seen = append(seen, string(chunk.Data))
			continue
		}
		seen = append(seen, fmt.Sprint(chunk.Process.State, *chunk.Process.ExitCode))
		f.must(p.Signal(t.Context(), api.StopKill))
	}
	if !slices.Equal(seen, []string{"done", "lingering4", "ended4"}) {
		t.Errorf("got %q", seen)
	}
}

func TestAnySignalCanBeSentAndNoneFollowsIt(t *testing.T) {
	f := parallel(t)
	p := f.sh("trap 'echo reloaded' HUP; echo pid $$; while :; do read _; done", process.Spec{Stdin: true})
	f.expect(p, fmt.Sprintln("pid", p.Info().PID))
	f.must(p.Send(t.Context(), "hup"))
	f.expect(p, "reloaded")
	if err := p.Send(t.Context(), "SIGNOPE"); !fault.Is(err, fault.Invalid) {
		t.Errorf("got %v", err)
	}
	f.must(p.Send(t.Context(), "SIGTERM"))
	if end := f.wait(p); end.Signal != "SIGTERM" {
		t.Errorf("got %+v", end)
	}
	if err := p.Send(t.Context(), "SIGTERM"); !fault.Is(err, fault.Invalid) {
		t.Errorf("a signal reached a process that has ended: %v", err)
	}
}
