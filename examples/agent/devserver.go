package main

import (
	"bufio"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/tool"
)

type devArgs struct {
	Command string `json:"command" jsonschema:"The command that runs the server in the foreground."`
	Ready   string `json:"ready" jsonschema:"Text that the server prints once it takes requests."`
}

// devServer keeps one server running for as long as the session lasts.
var devServer = tool.Func("DevServer", "Start or restart the dev server, and wait until it is ready.",
	tool.NeedProcesses, func(ctx context.Context, b tool.Bindings, a devArgs) (string, error) {
		s, err := tool.Resource(b, "dev server", func(context.Context, string) (*supervisor, error) {
			return &supervisor{Bindings: b}, nil
		})(ctx)
		if err != nil {
			return "", err
		}
		return s.restart(ctx, a)
	})

type supervisor struct {
	tool.Bindings
	mu      sync.Mutex // a batch may hold two calls
	process tool.Process
}

func (s *supervisor) restart(ctx context.Context, a devArgs) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.Close(); err != nil {
		return "", err
	}
	prepared, err := s.Processes.Prepare(ctx, tool.ProcessSpec{Line: a.Command})
	if err != nil {
		return "", err
	}
	p, err := prepared.Start(ctx)
	if err != nil {
		return "", err
	}
	s.process = p

	// Stopping a server that is late ends its output, and so the loop.
	waiting, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	defer context.AfterFunc(waiting, func() { _ = p.Stop(context.Background(), api.StopTerminate) })()
	report := api.Activity{Name: "dev-server", Run: p.Handle(), Status: api.ActivityFailed}
	var printed strings.Builder
	for lines := bufio.NewScanner(p.Stdout()); printed.Len() < tool.MaxText && lines.Scan(); {
		fmt.Fprintln(&printed, lines.Text())
		if strings.Contains(lines.Text(), a.Ready) {
			report.Status = api.ActivityRunning
			break
		}
	}
	text := fmt.Sprintf("%s: %s. ProcessOutput has its log.\n%s", p.Handle(), report.Status, &printed)
	return text, s.Activity.Publish(ctx, report)
}

// Close stops the server. The session calls it as it ends.
func (s *supervisor) Close() error {
	if s.process == nil {
		return nil
	}
	return s.process.Stop(context.Background(), api.StopTerminate)
}
