package cli

import (
	"context"
	"crypto/rand"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/agent/mcp"
	"github.com/berth/berth/internal/protocol/bridge"
	"github.com/berth/berth/internal/state/record"
)

// mcpCloseWait is how long the server may stay after its client has left.
const mcpCloseWait = 5 * time.Second

func (a *app) mcpCommand() *cobra.Command {
	var session api.SessionRequest
	cmd := passthrough(a.command(&cobra.Command{
		Use:   "mcp [NAME]",
		Short: "Serve a workspace's tools to an MCP client, on stdio",
		Long: `Serve the tools over the Model Context Protocol. With NAME they work in that
workspace, which is made if need be. Without it the model makes and lists
workspaces itself, and names one in each call. Some clients start servers
outside the project: then name the repository with -C.`,
		Example: `berth mcp fix
berth mcp fix --read-only
berth -C ~/src/shop mcp`,
		ValidArgsFunction: a.completeNames(inUse),
	}, func(ctx context.Context, args []string) error {
		name := strings.Join(args, "")
		if err := record.CheckName(name); err != nil && len(args) > 0 {
			return usageError{err}
		}
		// An agent under berth run finds this command in the project's settings.
		if socket := a.env.Get(bridge.Variable); socket != "" && len(args) == 0 && session == (api.SessionRequest{}) {
			return bridge.Dial(nil, socket, a.stdin, a.stdout)
		}
		return a.serveMCP(ctx, name, session)
	}))
	sessionFlags(cmd, &session, "")
	return cmd
}

func sessionFlags(cmd *cobra.Command, session *api.SessionRequest, id string) {
	flags := cmd.Flags()
	flags.StringVar(&session.ID, "session", id, "carry on the session `ID`")
	flags.BoolVar(&session.ReadOnly, "read-only", false, "offer only tools that cannot change the workspace")
	flags.BoolVar(&session.Insist, "insist", false, "work in a workspace that is not ready")
}

func (a *app) serveMCP(ctx context.Context, name string, session api.SessionRequest) (err error) {
	in, out := a.stdin, a.stdout
	if in == io.Reader(os.Stdin) {
		in, out, err = mcp.TakeStdio()
		if err != nil {
			return err
		}
	}
	if isTerminal(out) {
		a.note("waiting for an MCP client on standard input; Ctrl-D ends it")
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if session.ID == "" {
		session.ID = "mcp-" + strings.ToLower(rand.Text()[:12])
	}
	dir, err := a.dir()
	if err != nil {
		return err
	}
	c, err := a.client(ctx)
	if err != nil {
		return err
	}
	list, err := c.Tools(ctx, api.ToolsRequest{ReadOnly: session.ReadOnly})
	if err != nil {
		return err
	}
	workspaces := &mcpClient{Client: c}
	repository := &mcp.Repository{
		Workspaces: workspaces,
		Template:   api.CreateRequest{Name: name, Dir: dir, Sandbox: a.sandboxLevel()},
		Session:    session,
	}
	backend, err := repository.Backend(list.Tools)
	if err != nil {
		return err
	}
	backend.Approver = c
	repository.Begin(ctx)
	err = mcp.Serve(ctx, backend, in, out)
	if ctx.Err() != nil {
		err = nil
	}
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), mcpCloseWait)
	defer cancel()
	repository.Wait(closing)
	for _, w := range workspaces.handles.Range {
		_ = w.(*client.Workspace).Session(session).Close(closing) // the server drops an idle session by itself
	}
	return err
}

// mcpClient is [mcp.Workspaces] over the HTTP API.
type mcpClient struct {
	*client.Client
	// handles has a *client.Workspace for each id, which knows the secrets to send.
	handles sync.Map
}

func (c *mcpClient) Find(ctx context.Context, dir, name string) (api.Workspace, error) {
	return c.keep(c.Client.Find(ctx, dir, name))
}

func (c *mcpClient) Create(ctx context.Context, req api.CreateRequest) (api.Workspace, error) {
	return c.keep(c.Client.Create(ctx, req))
}

func (c *mcpClient) keep(w *client.Workspace, err error) (api.Workspace, error) {
	if err != nil {
		return api.Workspace{}, err
	}
	c.handles.Store(w.ID(), w)
	return w.Seen(), nil
}

func (c *mcpClient) Call(ctx context.Context, id string, call api.SessionCall) (api.ToolResult, error) {
	w, _ := c.handles.Load(id)
	return w.(*client.Workspace).Session(call.SessionRequest).Call(ctx, call.Call)
}
