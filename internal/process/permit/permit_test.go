package permit

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/berth/berth/fault"
)

func healthy(context.Context) error { return nil }

// attempt is a call in a synctest bubble.
type attempt struct {
	cancel   context.CancelFunc
	answered bool
	release  func()
	err      error
}

func try(ctx context.Context, c *Queue, what Request) *attempt {
	a := &attempt{}
	ctx, a.cancel = context.WithCancel(ctx)
	go func() {
		a.release, a.err = c.Acquire(ctx, what)
		a.answered = true
	}()
	synctest.Wait()
	return a
}

// state is "waiting", "held" or the code of the failure.
func (a *attempt) state() string {
	synctest.Wait()
	switch {
	case !a.answered:
		return "waiting"
	case a.err != nil:
		return string(fault.From(a.err).Code)
	}
	return "held"
}

func expect(t *testing.T, want string, attempts ...*attempt) {
	t.Helper()
	var got []string
	for _, a := range attempts {
		got = append(got, a.state())
	}
	if strings.Join(got, " ") != want {
		t.Fatalf("got %v, want %s", got, want)
	}
}

func write(paths ...string) Request { return Request{Paths: paths} }

func TestWhatMayRunTogether(t *testing.T) {
	asks := []Request{{}, write("src/a.go"), write("docs"), {Exclusive: true}}
	// A row holds and a column asks: it is granted (.) or waits (w).
	table := []string{
		"....",
		".w.w",
		"..ww",
		".www",
	}
	words := map[byte]string{'.': "held", 'w': "waiting"}
	for i, first := range asks {
		for j, second := range asks {
			synctest.Test(t, func(t *testing.T) {
				c := New(healthy)
				holder := try(t.Context(), c, first)
				if got, want := try(t.Context(), c, second).state(), words[table[i][j]]; got != want {
					t.Errorf("%+v beside %+v is %s, want %s", second, first, got, want)
				}
				expect(t, "held", holder)
			})
		}
	}
}

func TestSpellingsOfOnePathQueue(t *testing.T) {
	for path, want := range map[string]string{
		"./src//a.go": "waiting", "x/../src/": "waiting", "SRC/A.go": "waiting", ".": "waiting",
		"src/a.go/inner": "waiting",
		"src/a.go.bak":   "held", "sr": "held", "\xff": "held", "../src": "path_escape", "/src": "path_escape",
		"": "path_escape",
	} {
		synctest.Test(t, func(t *testing.T) {
			c := New(healthy)
			try(t.Context(), c, write("src/a.go"))
			if got := try(t.Context(), c, write(path)).state(); got != want {
				t.Errorf("%q is %s, want %s", path, got, want)
			}
		})
	}
}

func TestWritesDoNotStarveACheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ctx := New(healthy), t.Context()
		early, checkpoint, late := try(ctx, c, write("a")), try(ctx, c, Request{Exclusive: true}), try(ctx,
			c, write("b"))
		expect(t, "held waiting waiting held", early, checkpoint, late, try(ctx, c, Request{}))
		early.release()
		expect(t, "held waiting", checkpoint, late)
		checkpoint.release()
		expect(t, "held", late)
	})
}

func TestCancelledWaiterLeavesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ctx := New(healthy), t.Context()
		try(ctx, c, write("a"))
		command, behind := try(ctx, c, Request{Exclusive: true}), try(ctx, c, write("b"))
		command.cancel()
		expect(t, "canceled held", command, behind)
	})
}

func TestReleasingTwiceFreesNobodyElsesPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ctx := New(healthy), t.Context()
		first, second, third := try(ctx, c, write("a")), try(ctx, c, write("a")), try(ctx, c, write("a"))
		first.release()
		first.release()
		expect(t, "held waiting", second, third)
	})
}

func TestHealthIsCheckedAfterTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var health error
		c, ctx := New(func(context.Context) error { return health }), t.Context()
		first, second := try(ctx, c, write("a")), try(ctx, c, write("a"))
		health = fault.New(fault.Fenced, "lost")
		first.release()
		expect(t, "fenced fenced", second, try(ctx, c, Request{Exclusive: true}))
		health = nil
		expect(t, "held", try(ctx, c, Request{Exclusive: true}))
	})
}
