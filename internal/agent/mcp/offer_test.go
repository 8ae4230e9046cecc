package mcp_test

import (
	"encoding/json"
	"io"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/agent/mcp"
	"github.com/berth/berth/internal/dev/berthtest"
)

func TestAToolThatMCPCannotCarryIsLeftOut(t *testing.T) {
	t.Parallel()
	in, requests := io.Pipe()
	answers, out := io.Pipe()
	backend := mcp.Backend{Tools: []api.Tool{
		{Name: "Odd", Schema: json.RawMessage(`{"Type": "object"}`)},
		{Name: "Plain", Schema: json.RawMessage(`{"type": "object"}`)},
	}}
	go func() { _ = out.CloseWithError(mcp.Serve(t.Context(), backend, in, out)) }()
	client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &sdk.IOTransport{Reader: answers, Writer: requests}, nil)
	berthtest.Must(t, err)
	defer session.Close()
	list, err := session.ListTools(t.Context(), nil)
	berthtest.Must(t, err)
	if len(list.Tools) != 1 || list.Tools[0].Name != "Plain" {
		t.Errorf("the server offers %+v", list.Tools)
	}
}
