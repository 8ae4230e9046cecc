package tools_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
)

type (
	files = map[string]string
	args  = map[string]any
)

// bench is a real workspace, in its sandbox, with one session.
type bench struct {
	testing.TB
	ctx        context.Context
	rt         *berth.Runtime
	ws         *berth.Workspace
	session    *berth.Session
	repo, home string
	root       string
}

// open makes a workspace of some files, under the text of a config.toml.
func open(tb testing.TB, content files, config string, env ...string) *bench {
	tb.Helper()
	return openRepo(tb, gittest.New(tb, content), config, env...)
}

func openRepo(tb testing.TB, repo, config string, env ...string) *bench {
	tb.Helper()
	b := &bench{TB: tb, repo: repo, home: gittest.Dir(tb)}
	state := gittest.Dir(tb)
	gittest.Write(tb, state, files{"config.toml": config})
	b.ctx = berth.WithEnv(tb.Context(), append(append(gittest.Env(), "HOME="+b.home), env...))
	var err error
	b.rt, err = berth.Open(b.ctx, berth.Options{Home: state})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { b.check(b.rt.Close()) })
	b.ws, err = b.rt.Create(b.ctx, api.CreateRequest{Name: "fix", Dir: b.repo})
	b.check(err)
	b.root = b.ws.Path()
	return b.with(berth.SessionOptions{})
}

// with returns the same workspace with another session.
func (b *bench) with(options berth.SessionOptions) *bench {
	b.Helper()
	other := *b
	var err error
	other.session, err = b.ws.OpenSession(b.ctx, options)
	b.check(err)
	b.Cleanup(func() { b.check(other.session.Close(b.ctx)) })
	return &other
}

func (b *bench) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func toolCall(tool string, a args) api.ToolCall {
	text, _ := json.Marshal(a)
	return api.ToolCall{Tool: tool, Arguments: text}
}

func (b *bench) call(tool string, a args) api.ToolResult {
	b.Helper()
	result, err := b.session.Call(b.ctx, toolCall(tool, a))
	b.check(err)
	return result
}

// ok makes a call that must succeed, with a text that has every given part.
func (b *bench) ok(tool string, a args, parts ...string) string {
	b.Helper()
	result := b.call(tool, a)
	if result.IsError {
		b.Fatalf("%s %v: %s", tool, a, result.Text)
	}
	return b.has(result.Text, parts...)
}

// fails makes a call that must fail with a code; "" is a command's own failure.
func (b *bench) fails(code fault.Code, tool string, a args, parts ...string) api.ToolResult {
	b.Helper()
	result := b.call(tool, a)
	if !result.IsError || result.Code != code {
		b.Fatalf("%s %v: want %q, got %q", tool, a, code, result.Text)
	}
	b.has(result.Text, parts...)
	return result
}

// has checks a text for parts; one that starts with ! must be absent.
func (b *bench) has(text string, parts ...string) string {
	b.Helper()
	for _, part := range parts {
		if absent, negated := strings.CutPrefix(part, "!"); strings.Contains(text, absent) == negated {
			b.Errorf("want %q in:\n%.2000s", part, text)
		}
	}
	return text
}

func (b *bench) read(names ...string) {
	b.Helper()
	for _, name := range names {
		b.ok("Read", args{"file_path": name})
	}
}

func (b *bench) path(name string) string { return filepath.Join(b.root, name) }

// holds checks files on the host; "-" stands for a missing one.
func (b *bench) holds(want files) {
	b.Helper()
	for name, content := range want {
		got, err := os.ReadFile(b.path(name))
		if err != nil {
			got = []byte("-")
		}
		if string(got) != content {
			b.Errorf("%s holds %q, want %q", name, got, content)
		}
	}
}

func (b *bench) handle(text string) string {
	b.Helper()
	match := regexp.MustCompile(`handle\W+(?:for .* is )?(p\w{9})`).FindStringSubmatch(text)
	if match == nil {
		b.Fatalf("no handle in %q", text)
	}
	return match[1]
}

func edit(name, old, replacement string) args {
	return args{"file_path": name, "old_string": old, "new_string": replacement}
}

func patch(body string) args { return args{"patch": "*** Begin Patch\n" + body + "\n*** End Patch"} }

// compare interleaves a call with its baseline, and reports the ratio.
func compare(tb *testing.B, ours, baseline func()) {
	tb.Helper()
	var spent [2]time.Duration
	for tb.Loop() {
		for i, run := range []func(){ours, baseline} {
			began := time.Now()
			run()
			spent[i] += time.Since(began)
		}
	}
	tb.ReportMetric(float64(spent[0].Nanoseconds())/float64(tb.N), "ns/op")
	tb.ReportMetric(float64(spent[0])/float64(spent[1]), "x-baseline")
}
