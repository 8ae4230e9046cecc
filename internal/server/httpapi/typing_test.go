package httpapi

import (
	"io"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

func TestAnAgentTokenCannotTypeToAnAgent(t *testing.T) {
	r := newSite(t).start()
	id := r.sandbox().workspace()
	asOperator, asAgent := got(r.as(operator).Get(t.Context(), id))(t), got(r.as(agent).Get(t.Context(), id))(t)
	stdin, typing := io.Pipe()
	defer typing.Close()
	var heard strings.Builder
	started, ended := make(chan api.Process, 1), make(chan error, 1)
	go func() {
		_, err := asOperator.Run(t.Context(), api.RunRequest{ExecRequest: api.ExecRequest{Argv: []string{"cat"}}},
			api.Streams{Stdin: stdin, Stdout: &heard, Started: func(p api.Process) { started <- p }})
		ended <- err
	}()
	var p api.Process
	select {
	case p = <-started:
	case err := <-ended:
		t.Fatal(err)
	}
	input := api.InputRequest{Handle: p.Handle, Close: true}
	if err := asAgent.Input(t.Context(), input, strings.NewReader("yes")); !fault.Is(err, fault.Denied) {
		t.Errorf("input: %v", err)
	}
	_, err := asAgent.Join(t.Context(), api.JoinRequest{Handle: p.Handle}, api.Streams{})
	if !fault.Is(err, fault.Denied) {
		t.Errorf("join: %v", err)
	}
	must(t, asOperator.Input(t.Context(), input, strings.NewReader("no")))
	must(t, <-ended)
	if heard.String() != "no" {
		t.Errorf("the agent got %q", heard.String())
	}
}
