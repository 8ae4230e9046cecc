package main

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/sdk"
	"github.com/berth/berth/tool"
)

func TestATokenLimitsItsSession(t *testing.T) {
	s := remote(t)
	id := s.create("fix").ID()
	fails(got(s.as("reader").Get(s.ctx, id))(t).OpenSession(s.ctx, sdk.SessionOptions{}))(t, fault.Denied)

	ws := got(s.as("agent").Get(s.ctx, id))(t)
	yes := func(context.Context, api.Approval) (gate.Answer, error) { return gate.Once, nil }
	fails(ws.OpenSession(s.ctx, sdk.SessionOptions{Ask: yes}))(t, fault.Denied)
	wider := got(gate.ParseRules(nil, nil, []string{"Net(example.com)"}))(t)
	fails(ws.OpenSession(s.ctx, sdk.SessionOptions{Rules: wider}))(t, fault.Denied)

	session := s.open(ws, sdk.SessionOptions{Tools: []tool.Definition{putting}, Rules: rules(t, []string{"Bash"}, nil)})
	says(t, s.call(session, "Put", `{"path": "README"}`), "", "put")
	s.berth("token", "revoke", "agent")
	fails(session.Call(s.ctx, api.ToolCall{Tool: "Put"}))(t, fault.Unauthorized)
}

func TestASessionOutlastsItsServer(t *testing.T) {
	s := remote(t)
	var opened atomic.Int32
	keep := doing("Keep", 0, func(ctx context.Context, b tool.Bindings, _ string) (string, error) {
		_, err := tool.Resource(b, "kept", func(context.Context, string) (io.Closer, error) {
			opened.Add(1)
			return io.NopCloser(nil), nil
		})(ctx)
		return "kept", err
	})
	session := s.with(s.create("fix"), keep)
	says(t, s.call(session, "Keep", `{}`), "", "kept")
	says(t, s.call(session, "Read", `{"file_path": "README"}`), "", "hello")

	s.stop()
	if _, err := session.Call(s.ctx, api.ToolCall{Tool: "Keep"}); err == nil {
		t.Fatal("a call succeeded with no server")
	}
	s.serve(strings.TrimPrefix(s.url, "http://"))
	// Write refuses a file that the session has not read.
	says(t, s.call(session, "Write", `{"file_path": "README", "content": "new"}`), "", "")
	says(t, s.call(session, "Keep", `{}`), "", "kept")
	if opened.Load() != 1 {
		t.Errorf("the resource was opened %d times", opened.Load())
	}
}

func TestABrokenConnectionEndsItsCallAndNotItsProcesses(t *testing.T) {
	s := remote(t)
	var last atomic.Pointer[net.Conn]
	transport := &http.Transport{DisableKeepAlives: true}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		last.Store(&conn)
		return conn, err
	}
	token := s.berth("token", "create", "flaky")
	rt := got(sdk.From(client.New(client.Options{Server: s.url, Token: token, Transport: transport})))(t)
	started := make(chan tool.Process, 1)
	cut := doing("Cut", tool.NeedProcesses, func(ctx context.Context, b tool.Bindings, _ string) (string, error) {
		prepared, err := b.Processes.Prepare(ctx, tool.ProcessSpec{Line: "sleep 600"})
		if err != nil {
			return "", err
		}
		p, err := prepared.Start(ctx)
		started <- p
		(*last.Load()).Close()
		<-ctx.Done()
		return "cut", err
	})
	session := s.with(got(rt.Get(s.ctx, s.create("fix").ID()))(t), cut)
	fails(session.Call(s.ctx, api.ToolCall{Tool: "Cut"}))(t, fault.OutcomeUnknown)

	p := <-started
	must(t, p.Stop(s.ctx, api.StopKill))
	if ended := got(p.Wait(s.ctx))(t); ended.Reason != api.EndKilled {
		t.Errorf("the process ended as %s", ended.Reason)
	}
	for notice, err := range session.Notices(s.ctx, api.NoticesRequest{Follow: true}) {
		if must(t, err); notice.Handle != p.Handle() {
			t.Errorf("got a notice for %s, want %s", notice.Handle, p.Handle())
		}
		break
	}
	must(t, rt.Close())
	says(t, s.call(session, "Cut", `{}`), fault.Canceled, "the session has ended")
}

func TestASessionWithNoConnectionHasToolsAndBatches(t *testing.T) {
	s := remote(t)
	c := got(client.New(client.Options{Server: s.url, Token: s.berth("token", "create", "plain")}))(t)
	session := got(c.Get(s.ctx, s.create("fix").ID()))(t).Session(api.SessionRequest{ID: "plain"})
	results := got(session.Batch(s.ctx, []api.ToolCall{
		{Tool: session.Tools()[0].Name, Arguments: json.RawMessage(`{"file_path": "README"}`)},
		{Tool: "Bash", Arguments: json.RawMessage(`{"command": "echo more | tee README"}`)},
	}))(t)
	says(t, results[0], "", "hello")
	says(t, results[1], "", "more")
	fails("", session.Recheck(s.ctx, *results[0].Evidence))(t, fault.StaleRead)
}

// The engines here are stand-ins that refuse everything. That they are asked shows
// that the providers are there and follow config.toml.
func TestBothEnginesAreOffered(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		var asked atomic.Int32
		l := got(net.Listen("tcp", "127.0.0.1:0"))(t)
		engine := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			asked.Add(1)
			http.Error(w, "refused", http.StatusForbidden)
		})}
		go func() { _ = engine.Serve(l) }() // it fails when it is closed
		defer engine.Close()
		socket := filepath.Join(s.home, "d.sock")
		u := got(net.Listen("unix", socket))(t)
		go func() { _ = engine.Serve(u) }()

		kubeconfig := filepath.Join(s.home, "kubeconfig")
		must(t, os.WriteFile(kubeconfig, []byte(`{"apiVersion": "v1", "kind": "Config", "current-context": "c",
			"contexts": [{"name": "c", "context": {"cluster": "c"}}],
			"clusters": [{"name": "c", "cluster": {"server": "http://`+l.Addr().String()+`"}}]}`), 0o600))
		s.configure("[container]\nimage = \"debian\"\n[docker]\nhost = \"unix://" + socket + "\"\n" +
			"[kubernetes]\nkubeconfig = \"" + kubeconfig + "\"\n")
		for _, provider := range []string{"docker", "kubernetes"} {
			asked.Store(0)
			_, err := s.Create(s.ctx, api.CreateRequest{Dir: s.repo, Name: provider, Provider: provider})
			if err == nil || asked.Load() == 0 {
				t.Errorf("%s was asked %d times, with the outcome %v", provider, asked.Load(), err)
			}
		}
	})
}
