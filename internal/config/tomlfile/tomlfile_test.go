package tomlfile_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/tomlfile"
)

type step struct {
	Run    string   `toml:"run"`
	Inputs []string `toml:"inputs"`
}

type document struct {
	Name   string          `toml:"name"`
	Setup  []step          `toml:"setup"`
	Agents map[string]step `toml:"agents"`
	Limits struct {
		Idle   tomlfile.Duration `toml:"idle"`
		Memory tomlfile.Size     `toml:"memory"`
		CPUs   float64           `toml:"cpus"`
		Count  uint8             `toml:"count"`
		Watch  *bool             `toml:"watch"`
	} `toml:"limits"`
}

func file(text string) tomlfile.File { return tomlfile.File{Name: "f.toml", Text: []byte(text)} }

func TestFileSavedOnWindowsReadsLikeACleanOne(t *testing.T) {
	const text = "[[setup]]\nrun = '''\none\ntwo'''  \n[limits]\n  idle = '7d'\nmemory = 2048\ncpus = 2\n" +
		"[agents.mine]\nrun = 'x'"
	want := document{Name: "default", Setup: []step{{Run: "one\ntwo"}}, Agents: map[string]step{"mine": {Run: "x"}}}
	want.Limits.Idle, want.Limits.Memory, want.Limits.CPUs = tomlfile.Duration(7*24*time.Hour), 2048, 2
	for _, text := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		got := document{Name: "default"}
		if err := file(text).Decode(&got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for _, c := range []struct{ text, message, hint string }{
		{"\ufeff\r\nnamw = 'x'", `f.toml:2: unknown key "namw"`, "did you mean name?"},
		{"Name = 'x'", `f.toml:1: unknown key "Name"`, "did you mean name?"},
		{"\n[limit]\nidle = '1s'", `f.toml:2: unknown key "limit"`, "did you mean limits?"},
		{"idle = '1s'", `f.toml:1: unknown key "idle"`, "idle belongs under [limits]"},
		{"\nlimits.colour = 1", `f.toml:2: unknown key "limits.colour"`, "count, cpus, idle, memory, watch"},
		{"[[setup]]\nrun = 'a'\n[[setup]]\n\ninput = []", `f.toml:5: unknown key "setup.input"`,
			"did you mean inputs?"},
		{"setup = [\n{run = 'a'},\n{rum = 'b'}]", `f.toml:3: unknown key "setup.rum"`, "did you mean run?"},
		{"[agents.a]\n[agents.'b.c']\nrum = 1", `f.toml:3: unknown key "agents.b.c.rum"`, "did you mean run?"},
		{"[[setup]]\ninputs = [\n'a',\n7]", "f.toml:4: setup.inputs must be text in quotes", ""},
		{"[[setup]]\ninputs = 'a'", "f.toml:2: setup.inputs must be a list", ""},
		{"\n[setup]", "f.toml:2: setup must be a list of tables", ""},
		{"\n[[limits]]", "f.toml:2: limits must be a table", ""},
		{"[limits]\nwatch = 'yes'", "f.toml:2: limits.watch must be true or false", ""},
		{"[limits]\ncount = 1.5", "f.toml:2: limits.count must be a whole number", ""},
		{"[limits]\ncount = 300", "f.toml:2: ", ""},
		{"[limits]\nidle = 300", `f.toml:2: limits.idle: "300" is not a duration`, ""},
		{"[limits]\nmemory = -1", `f.toml:2: limits.memory: "-1" is not a size`, ""},
		{"name = 'a'\nname = 'b'", "f.toml:2: ", "once"},
		{"\n\nname = unquoted", "f.toml:3: ", "quotes"},
		{"\xff\xfen\x00", "f.toml:1: ", "UTF-8"},
		{"name = " + strings.Repeat("[", tomlfile.MaxSize-7), "f.toml:1: ", ""},
		{strings.Repeat("#", tomlfile.MaxSize+1), "f.toml is larger than the limit of 1.0 MiB", ""},
		{strings.Repeat("[[setup]]\n", 10001), "f.toml has more than the limit of 10000 keys", ""},
	} {
		err := fault.From(file(c.text).Decode(&document{}))
		if err == nil || err.Code != fault.Invalid || !strings.HasPrefix(err.Message, c.message) || err.Hint == "" ||
			!strings.Contains(err.Hint, c.hint) {
			t.Errorf("%.60q: got %#v, want %q and the hint %q", c.text, err, c.message, c.hint)
		}
	}
}

func TestKeyThatIsNotSetIsPlacedAtItsTable(t *testing.T) {
	f := file("[[setup]]\nrun = 'a'\n\n[[setup]]\ninputs = []")
	for key, want := range map[string]string{
		"setup.0.run": "f.toml:2: x", "setup.1.run": "f.toml:4: x", "name": "f.toml: x",
	} {
		if got := f.Invalid(key, "x").Message; got != want {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}

func TestUnits(t *testing.T) {
	const refused = -1
	for text, want := range map[string]time.Duration{
		"0": 0, "1h 30m": 90 * time.Minute, "2d": 48 * time.Hour, "": refused, "5": refused, "-1s": refused,
		"d": refused, "9999999d": refused,
	} {
		got := tomlfile.Duration(refused)
		if err := got.UnmarshalText([]byte(text)); time.Duration(got) != want || (err != nil) != (want == refused) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]tomlfile.Size{
		"12": 12, " 100 MB ": 100e6, "1.5GiB": 3 << 29, "": refused, "lots": refused, "9EiB": refused, "1,5GB": refused,
	} {
		got := tomlfile.Size(refused)
		if err := got.UnmarshalText([]byte(text)); got != want || (err != nil) != (want == refused) {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}

func TestOnlySmallRegularFilesAreRead(t *testing.T) {
	dir := t.TempDir()
	fifo, huge := filepath.Join(dir, "fifo"), filepath.Join(dir, "huge")
	if err := errors.Join(syscall.Mkfifo(fifo, 0o600), os.WriteFile(huge, nil, 0o600),
		os.Truncate(huge, 1<<33)); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir, fifo, huge} {
		if _, err := tomlfile.Read(path); !fault.Is(err, fault.Invalid) || errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s: got %v, want invalid", path, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("[[setup]]\ninputs = [[], {a.b = 1}]\n[setup.x]\n[agents.'']\n[limits]\nidle = 1979-05-27")
	f.Fuzz(func(t *testing.T, text string) {
		if err := file(text).Decode(&document{}); err != nil && !fault.Is(err, fault.Invalid) {
			t.Fatal(err)
		}
	})
}
