package e2b

import (
	"context"
	"net/http"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/ops"
)

func (s *Server) routes() {
	const one = "/sandboxes/{sandbox}"
	look := func(pattern, name string, run func(context.Context, *call) error) {
		s.handle(pattern, route{name: name, role: ops.Reader, anywhere: true, run: run})
	}
	change := func(pattern, name string, run func(context.Context, *call) error) {
		s.handle(pattern, route{name: name, role: ops.Agent, run: run})
	}
	for _, version := range []string{"", "/v2"} {
		change("POST "+version+"/sandboxes", "create", create)
		change("POST "+version+one+"/connect", "connect", connect)
	}
	look("GET /sandboxes", "list", listRunning)
	look("GET /v2/sandboxes", "list", listPage)
	look("GET "+one, "getInfo", getInfo)
	s.handle("GET "+one+"/metrics", route{name: "getMetrics", role: ops.Reader, run: getMetrics})
	change("DELETE "+one, "kill", kill)
	change("POST "+one+"/resume", "connect", connect)
	change("POST "+one+"/pause", "pause", pause)
	change("POST "+one+"/timeout", "setTimeout", setTimeout)
	change("PUT "+one+"/network", "updateNetwork", updateNetwork)
	change("POST "+one+"/fork", "fork", fork)
	change("POST "+one+"/snapshots", "createSnapshot", createSnapshot)
	look("GET /snapshots", "listSnapshots", listSnapshots)
	change("DELETE /templates/{snapshot...}", "deleteSnapshot", deleteSnapshot)
	look("/", "unknown", unknown)

	inside := func(pattern, name string, streamed bool, run func(context.Context, *call) error) {
		s.handle(pattern, route{name: name, inside: true, role: ops.Agent, streamed: streamed, run: run})
	}
	s.handle("GET /health", route{name: "isRunning", inside: true, role: ops.Agent, anywhere: true, run: health})
	s.handle("GET /files", route{name: "download", inside: true, role: ops.Agent, signable: true, run: download})
	s.handle("POST /files",
		route{name: "upload", inside: true, role: ops.Agent, signable: true, streamed: true, run: upload})
	for _, pattern := range []string{"/envs", "/metrics", "/files/", "/process.Process/", "/filesystem.Filesystem/"} {
		inside(pattern, "unknown", false, unknown)
	}
	inside("POST /process.Process/StreamInput", "process.StreamInput", true, streamInput)
	for method, run := range map[string]func(context.Context, *call) error{
		"Start":      streaming(startProcess),
		"Connect":    streaming(connectProcess),
		"List":       unary(listProcesses),
		"Update":     unary(resizeProcess),
		"SendInput":  unary(sendInput),
		"SendSignal": unary(sendSignal),
		"CloseStdin": unary(closeStdin),
	} {
		inside("POST /process.Process/"+method, "process."+method, false, run)
	}
	for method, run := range map[string]func(context.Context, *call) error{
		"Stat":             unary(statFile),
		"ListDir":          unary(listDir),
		"MakeDir":          unary(makeDir),
		"Move":             unary(moveFile),
		"Remove":           unary(removeFile),
		"WatchDir":         streaming(watchDir),
		"CreateWatcher":    unary(createWatcher),
		"GetWatcherEvents": unary(getWatcherEvents),
		"RemoveWatcher":    unary(removeWatcher),
	} {
		inside("POST /filesystem.Filesystem/"+method, "filesystem."+method, false, run)
	}
}

func unknown(_ context.Context, c *call) error {
	return fault.New(fault.Unsupported, "berth does not have E2B's %s %.100q", c.r.Method, c.r.URL.Path).
		WithHint("docs/e2b.md lists what it has; templates are named in the operator's config.toml")
}

func health(_ context.Context, c *call) error {
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
