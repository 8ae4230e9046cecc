package tool_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/tool"
)

type none struct{}

func runner(t *testing.T, config tool.Config, definitions ...tool.Definition) *tool.Runner {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	r, err := tool.NewRunner(config, definitions...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func define(t tool.Tool, name string) tool.Definition {
	return tool.Define([]string{name}, 0, func(tool.Bindings) ([]tool.Tool, error) { return []tool.Tool{t}, nil })
}

func planned(name string, plan tool.Plan) tool.Tool {
	return tool.New(name, "", func(context.Context, none) (tool.Plan, error) { return plan, nil })
}

func done(context.Context) (tool.Result, error) { return tool.Result{Text: "done"}, nil }

func call(name, arguments string) tool.Call {
	return tool.Call{Tool: name, Arguments: json.RawMessage(arguments)}
}

type mixed struct {
	Text  string   `json:"text"`
	Count *int64   `json:"count,omitempty"`
	Flag  bool     `json:"flag,omitempty"`
	List  []string `json:"list,omitempty"`
	Mode  string   `json:"mode,omitempty" enum:"a,b"`
}

func echo() tool.Definition {
	return tool.Func("Echo", "", 0, func(_ context.Context, _ tool.Bindings, a mixed) (string, error) {
		text, err := json.Marshal(a)
		return string(text), err
	})
}

func TestArgumentsAreCoercedByDeclaredType(t *testing.T) {
	r := runner(t, tool.Config{}, echo())
	for given, want := range map[string]string{
		`{"text":"7","count":"9007199254740993","flag":"True","list":"[\"x\"]"}`: `{"text":"7","count":9007199254740993,"flag":true,"list":["x"]}`,
		`{"text":"","count":null,"flag":"","list":"","mode":""}`:                 `{"text":""}`,
		`{"text":"null","count":2.0,"list":"one"}`:                               `{"text":"null","count":2,"list":["one"]}`,
		`"{\"text\":\"x\"}"`: `{"text":"x"}`,
	} {
		if got := r.Call(t.Context(), call("Echo", given)); got.Text != want {
			t.Errorf("%s: got %s", given, got.Text)
		}
	}
	for given, want := range map[string]string{
		`{"text":null}`: "text is missing", `{"text":"","txet":1}`: `no argument "txet"`, `{"text":5}`: "text",
		`[]`:                         "not a JSON object",
		`{"text":"","count":"many"}`: "count", `{"text":"","mode":"c"}`: "mode", `{"text"`: "not JSON",
		`{"text":"","count":1e40}`: "count",
	} {
		if got := r.Call(t.Context(), call("Echo", given)); got.Code != fault.Invalid ||
			!strings.Contains(got.Text, want) {
			t.Errorf("%s: got %+v", given, got)
		}
	}
	if got := r.Call(t.Context(),
		call("Echo", `{"text":"`+strings.Repeat("x", tool.MaxArguments)+`"}`)); got.Code != fault.Limit {
		t.Errorf("oversized arguments: got %.80s", got.Text)
	}
	if got := r.Call(t.Context(), call("Echo", `{"text":"`+strings.Repeat("é", tool.MaxText)+`"}`)); len(
		got.Text) > tool.MaxText || !strings.Contains(got.Text, "cut off") {
		t.Errorf("a long result has %d bytes", len(got.Text))
	}
}

type handWritten struct {
	tool.Tool
	schema string
}

func (h *handWritten) Spec() tool.Spec {
	return tool.Spec{Name: "A", Schema: json.RawMessage(h.schema)}
}

func TestBuildingFailsWithATypedError(t *testing.T) {
	good := define(planned("A", tool.Plan{}), "A")
	needing := func(needs tool.Need) tool.Definition {
		return tool.Func("A", "", needs, func(context.Context, tool.Bindings, none) (string, error) { return "", nil })
	}
	for name, c := range map[string]struct {
		definitions []tool.Definition
		want        error
	}{
		"no binding":      {[]tool.Definition{needing(tool.NeedDelegation)}, tool.ErrMissingBinding},
		"writing witness": {[]tool.Definition{needing(tool.NeedWorkspace).Evidence()}, tool.ErrMissingBinding},
		"nil":             {[]tool.Definition{define(nil, "A")}, tool.ErrNilTool},
		"nil pointer":     {[]tool.Definition{define((*handWritten)(nil), "A")}, tool.ErrNilTool},
		"not an object": {[]tool.Definition{define(&handWritten{schema: `{"type":"string"}`}, "A")},
			tool.ErrBadSchema},
		"underivable": {[]tool.Definition{define(tool.New[struct{ C chan int }]("A", "", nil), "A")},
			tool.ErrBadSchema},
		"other name": {[]tool.Definition{define(planned("B", tool.Plan{}), "A")}, tool.ErrNames},
		"twice":      {[]tool.Definition{good, good}, tool.ErrNames},
	} {
		_, err := tool.NewRunner(tool.Config{Bindings: tool.Bindings{Workspace: &world{}}}, c.definitions...)
		if !errors.Is(err, c.want) || !fault.Is(err, fault.Invalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

type world struct {
	tool.Workspace
	ran tool.Command
}

func (*world) Prepare(context.Context, tool.ProcessSpec) (tool.Prepared, error) {
	return nil, errors.ErrUnsupported
}

func (w *world) Run(_ context.Context, c tool.Command) (tool.Output, error) {
	w.ran = c
	return tool.Output{}, nil
}

func TestAnEvidenceToolGetsNoWayToWrite(t *testing.T) {
	w := &world{}
	look := tool.Func("Look", "", tool.NeedReader|tool.NeedProcesses,
		func(ctx context.Context, b tool.Bindings, _ none) (string, error) {
			_, writable := b.Reader.(tool.Workspace)
			_, err := b.Processes.Run(ctx, tool.Command{Line: "ls"})
			return fmt.Sprint(writable, b.Workspace, b.Delegate), err
		}).Evidence(gate.Command)
	r := runner(t, tool.Config{Bindings: tool.Bindings{Workspace: w, Processes: w}}, look)
	if got := r.Call(t.Context(), call("Look", "")); got.Text != "false <nil> <nil>" || !w.ran.ReadOnly ||
		!r.Specs()[0].Hints.ReadOnly {
		t.Errorf("got %+v, ran %+v", got, w.ran)
	}
	for _, more := range []gate.Requirement{
		{Kind: gate.Write, Target: "/a"}, {Kind: gate.Command, Target: "ls"}, {
			Kind: gate.Read, Target: "/a", Outside: true,
		},
	} {
		r := runner(t, tool.Config{},
			define(planned("A", tool.Plan{Requires: []gate.Requirement{more}, Run: done}), "A").Evidence(gate.Read))
		if got := r.Call(t.Context(), call("A", "")); got.Code != fault.Denied {
			t.Errorf("%+v: got %+v", more, got)
		}
	}
}

type witness struct {
	tool.Tool
	now *string
}

func (w witness) Recheck(_ context.Context, token string) error {
	if token != *w.now {
		return fault.New(fault.StaleRead, "changed")
	}
	return nil
}

func TestEvidenceIsCheckedAgainBeforeACallReliesOnIt(t *testing.T) {
	now := "v1"
	look := witness{planned("Look", tool.Plan{Run: func(context.Context) (tool.Result, error) {
		return tool.Result{Text: "seen", Evidence: &api.Evidence{Token: now}}, nil
	}}), &now}
	r := runner(t, tool.Config{}, define(look, "Look").Evidence(), define(planned("Act", tool.Plan{Run: done}), "Act"))
	act := tool.Call{Tool: "Act", Relies: []api.Evidence{*r.Call(t.Context(), call("Look", "")).Evidence}}
	if got := r.Call(t.Context(), act); got.IsError {
		t.Errorf("got %+v", got)
	}
	now = "v2"
	if got := r.Call(t.Context(), act); got.Code != fault.StaleRead {
		t.Errorf("got %+v", got)
	}
}

func TestOnlySafeErrorsReachTheModel(t *testing.T) {
	for want, run := range map[fault.Code][]func(context.Context) (tool.Result, error){
		fault.Internal: {
			nil,
			func(context.Context) (tool.Result, error) { panic("hunter2") },
			func(context.Context) (tool.Result, error) { return tool.Result{}, nil },
			func(context.Context) (tool.Result, error) { return tool.Result{Text: "hunter2"}, errors.New("hunter2") },
		},
		fault.NotFound: {func(context.Context) (tool.Result, error) {
			return tool.Result{}, fmt.Errorf("hunter2: %w", fault.New(fault.NotFound, "no such row"))
		}},
	} {
		for _, run := range run {
			var log bytes.Buffer
			r := runner(t, tool.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))},
				define(planned("A", tool.Plan{Run: run}), "A"))
			got := r.Call(t.Context(), call("A", ""))
			if !got.IsError || got.Code != want || strings.Contains(got.Text, "hunter2") ||
				(log.Len() > 0) != (want == fault.Internal) {
				t.Errorf("got %+v, logged %q", got, &log)
			}
		}
	}
}

func TestACallGoesThroughMiddlewareAndTheGateAndIsAudited(t *testing.T) {
	var (
		trace  []string
		audits []tool.Audit
		kept   tool.Execution
	)
	wrap := func(name string) tool.Middleware {
		return func(next tool.Handler) tool.Handler {
			return func(ctx context.Context, c tool.Call) tool.Result {
				trace = append(trace, name)
				return next(ctx, c)
			}
		}
	}
	type args struct {
		Host string `json:"host"`
	}
	fetch := tool.New("Fetch", "", func(_ context.Context, a args) (tool.Plan, error) {
		trace = append(trace, "prepare")
		need := gate.Requirement{Kind: gate.Network, Target: a.Host}
		return tool.Plan{
			Requires: []gate.Requirement{need}, Summary: "as\n\x1bhunter2",
			Run: func(ctx context.Context) (tool.Result, error) {
				kept, trace = tool.Current(ctx), append(trace, "run")
				return tool.Result{Text: fmt.Sprint("hunter2 ", kept.Grant.Covers(kept.ID, need))}, nil
			},
		}, nil
	})
	rules, _ := gate.ParseRules([]string{"Net(example.org)"}, nil, []string{"Net"})
	r := runner(t, tool.Config{
		Middleware: []tool.Middleware{wrap("outer"), wrap("inner")},
		Authorize: func(ctx context.Context, r gate.Request) (*gate.Grant, error) {
			trace = append(trace, "gate")
			return gate.Policy{Rules: rules}.Authorize(ctx, r, nil)
		},
		Redact: func(_ context.Context, text string) string { return strings.ReplaceAll(text, "hunter2", "***") },
		Audit:  func(_ context.Context, a tool.Audit) { audits = append(audits, a) },
	}, define(fetch, "Fetch"))
	if got := r.Call(t.Context(), call("Fetch", `{"host":"example.com:1"}`)); got.Text != "*** true" ||
		kept.Grant.Covers(kept.ID) {
		t.Errorf("got %+v, or the grant outlived the call", got)
	}
	r.Call(t.Context(), call("Fetch", `{"host":"example.org:1"}`))
	if got := strings.Join(trace, " "); got != "outer inner prepare gate run outer inner prepare gate" {
		t.Errorf("trace: %s", got)
	}
	if len(audits) != 2 || audits[0].Summary != "as ***" || audits[0].Outcome != "ok" || audits[1].Outcome != "denied" {
		t.Errorf("audits: %+v", audits)
	}
}

type alone struct{ tool.Tool }

func (alone) Sequential() bool { return true }

func TestABatchRunsInParallelExceptWhereOrderMatters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		slow := func(name string, kind gate.Kind) tool.Tool {
			return tool.New(name, "", func(_ context.Context, a struct{ P string }) (tool.Plan, error) {
				return tool.Plan{
					Requires: []gate.Requirement{{Kind: kind, Target: a.P}},
					Run: func(context.Context) (tool.Result, error) {
						time.Sleep(time.Second)
						return tool.Result{Text: time.Since(began).String()}, nil
					},
				}, nil
			})
		}
		r := runner(t, tool.Config{}, define(slow("R", gate.Read), "R"), define(slow("W", gate.Write), "W"),
			define(alone{slow("S", gate.Read)}, "S"))
		var ends []string
		for _, result := range r.Batch(t.Context(), []tool.Call{
			call("R", `{"P":"/a"}`), call("R", `{"P":"/a"}`), call("W", `{"P":"/ab"}`), call("W", `{}`),
			call("W", `{"P":"/a"}`), call("W", `{"P":"/a"}`),
			call("S", `{"P":"/z"}`), call("R", `{"P":"/y"}`),
		}) {
			ends = append(ends, result.Text[:2])
		}
		if got := strings.Join(ends, " "); got != "1s 1s 1s in 2s 3s 4s 5s" {
			t.Errorf("ended at %s", got)
		}
	})
}

func TestAResourceIsOpenedOnceOnFirstUseAndClosedWithTheSession(t *testing.T) {
	var opened []*os.File
	user := func(name string) tool.Definition {
		return tool.Func(name, "", 0, func(ctx context.Context, b tool.Bindings, _ none) (string, error) {
			f, err := tool.Resource(b, "../log", func(_ context.Context, dir string) (*os.File, error) {
				f, err := os.Create(dir + "/log")
				opened = append(opened, f)
				return f, err
			})(ctx)
			if err != nil {
				return "", err
			}
			return f.Name(), nil
		})
	}
	dir := t.TempDir()
	r := runner(t, tool.Config{Dir: dir}, user("A"), user("B"))
	results := r.Batch(t.Context(), []tool.Call{call("A", ""), call("B", ""), call("A", "")})
	if len(opened) != 1 || results[0].Text != results[1].Text || !strings.HasPrefix(results[0].Text, dir) {
		t.Fatalf("opened %d: %+v", len(opened), results)
	}
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	_, err := io.WriteString(opened[0], "x")
	if left, _ := os.ReadDir(dir); !errors.Is(err, os.ErrClosed) || len(left) > 0 ||
		r.Call(t.Context(), call("A", "")).Code != fault.Canceled {
		t.Errorf("after Close: %v, %v", err, left)
	}
}

func TestCloseCancelsCallsUnderWay(t *testing.T) {
	started := make(chan struct{})
	r := runner(t, tool.Config{},
		tool.Func("Wait", "", 0, func(ctx context.Context, _ tool.Bindings, _ none) (string, error) {
			close(started)
			<-ctx.Done()
			return "", ctx.Err()
		}))
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() {
		if got := r.Call(t.Context(), call("Wait", "")); got.Code != fault.Canceled {
			t.Errorf("got %+v", got)
		}
	})
	<-started
	if err := r.Close(); err != nil {
		t.Error(err)
	}
}
