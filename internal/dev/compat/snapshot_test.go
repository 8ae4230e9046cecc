package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/agent/mcp"
	"github.com/berth/berth/internal/cli"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/server/httpapi"
	"github.com/berth/berth/store/sqlite"
)

var (
	update   = flag.Bool("update", false, "take the snapshots and this version's stored state again")
	breaking = flag.Bool("break", false, "with -update, do so even though a promise is broken")
)

// keep compares a surface with its snapshot, which is in the same form.
func keep(t *testing.T, file string, now []byte, describe func([]byte) facts) {
	t.Helper()
	path := filepath.Join("testdata", file)
	promised, err := os.ReadFile(path)
	if !*update || !errors.Is(err, fs.ErrNotExist) {
		berthtest.Must(t, err)
		if found := breaks(describe(promised), describe(now)); len(found) > 0 && (!*update || !*breaking) {
			t.Fatalf("this breaks what %s promises; see docs/compatibility.md\n%s", path, strings.Join(found, "\n"))
		}
	}
	if *update {
		berthtest.Must(t, os.WriteFile(path, now, 0o644))
	}
}

func TestTheGoAPIOnlyGrows(t *testing.T) {
	t.Parallel()
	f := facts{}
	for _, pkg := range loadModule(t).public(t) {
		describePackage(f, pkg)
	}
	keep(t, "go.txt", f.text(), parseFacts)
}

func TestTheCommandsOnlyGrow(t *testing.T) {
	f := facts{}
	describeCommand(f, cli.Root())
	keep(t, "commands.txt", f.text(), parseFacts)
}

func TestTheJSONOutputsOnlyGrow(t *testing.T) {
	t.Parallel()
	m := loadModule(t)
	f := describeOutputs(m.source(t, "internal/cli"))
	checkEveryOutputIsKnown(t, f, cli.Root())
	describeFailure(t, f, m)
	keep(t, "outputs.txt", f.text(), parseFacts)
}

func newAPI(t *testing.T) *httpapi.Server {
	home := gittest.Dir(t)
	db, err := sqlite.Open(t.Context(), filepath.Join(home, "berth.db"))
	berthtest.Must(t, err)
	t.Cleanup(func() { db.Close() })
	server := httpapi.New(httpapi.Options{
		Runtime: berthtest.Open(t, berth.Options{Home: home, Store: db}).Runtime, Store: db,
	})
	t.Cleanup(func() { server.Close() })
	return server
}

func TestTheHTTPAPIOnlyGrows(t *testing.T) {
	t.Parallel()
	answer := httptest.NewRecorder()
	newAPI(t).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, httpwire.Prefix+"/openapi.json", nil))
	keep(t, "openapi.json", indented(t, json.RawMessage(answer.Body.Bytes())), func(text []byte) facts {
		return describeOpenAPI(t, text)
	})
}

func TestTheToolsOnlyGrow(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(newAPI(t))
	defer web.Close()
	c, err := client.New(client.Options{Server: web.URL})
	berthtest.Must(t, err)
	bound, err := c.Tools(t.Context(), api.ToolsRequest{})
	berthtest.Must(t, err)
	unbound, err := (&mcp.Repository{}).Backend(bound.Tools)
	berthtest.Must(t, err)

	schemas := map[string]map[string]json.RawMessage{"bound": {}, "unbound": {}}
	for set, tools := range map[string][]api.Tool{"bound": bound.Tools, "unbound": unbound.Tools} {
		for _, tool := range tools {
			schemas[set][tool.Name] = tool.Schema
		}
	}
	keep(t, "tools.json", indented(t, schemas), func(text []byte) facts { return describeTools(t, text) })
}

func indented[T any](t *testing.T, value T) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", " ")
	encoder.SetEscapeHTML(false)
	berthtest.Must(t, encoder.Encode(value))
	return text.Bytes()
}
