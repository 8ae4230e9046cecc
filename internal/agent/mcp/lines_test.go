package mcp_test

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/berth/berth/internal/agent/mcp"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/tool"
)

func TestAMalformedLineIsAnsweredAndTheServerGoesOn(t *testing.T) {
	t.Parallel()
	in, requests := io.Pipe()
	answers, out := io.Pipe()
	served := make(chan error, 1)
	go func() { served <- mcp.Serve(t.Context(), mcp.Backend{}, in, out) }()
	replies := bufio.NewReader(answers)
	ping := func(id int) string { return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"ping"}`, id) }
	const (
		notJSON = `"id":null,"error":{"code":-32700`
		invalid = `"id":null,"error":{"code":-32600`
	)
	for _, c := range [][]string{
		{`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`, `"id":1,"result"`},
		{"hello", notJSON},
		{`{"jsonrpc":"2.0","id":2,`, notJSON},
		{"\xff\x00", notJSON},
		{ping(3) + ping(4), notJSON},
		{"42", invalid},
		{"null", invalid},
		{"[]", invalid},
		{`{"jsonrpc":"2.0","id":{},"method":"ping"}`, invalid},
		{`{"jsonrpc":"1.0","id":"x","method":"ping"}`, `"id":"x","error":{"code":-32600`},
		{strings.Repeat("x", 8*tool.MaxArguments+1), invalid},
		{"[" + ping(5) + ",7," + ping(6) + "]", `[{`, invalid, `"id":5,"result"`, `"id":6,"result"`},
		{"\n \r\n\uFEFF" + ping(8) + " \r", `"id":8,"result"`},
	} {
		_, err := io.WriteString(requests, c[0]+"\n")
		berthtest.Must(t, err)
		reply, err := replies.ReadString('\n')
		for _, want := range c[1:] {
			if !strings.Contains(reply, want) {
				t.Fatalf("%.80q got %q, %v; want %s", c[0], reply, err, want)
			}
		}
	}
	berthtest.Must(t, requests.Close())
	berthtest.Must(t, <-served)
}
