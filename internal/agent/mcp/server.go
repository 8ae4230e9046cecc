// Package mcp offers a session's tools over the Model Context Protocol. It
// keeps no state and makes no decisions: arguments go to the session as they
// came, and an open approval goes to the client's user as a question.
package mcp

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/build"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/tool"
)

// maxMessage leaves room to refuse oversized arguments with a result, since the
// refusal of a message past it cannot name the call.
const maxMessage = 8 * tool.MaxArguments

const instructions = "These tools work in a berth workspace: " +
	"a sandboxed git worktree of its own, apart from the user's checkout. " +
	"Use them for all reading, editing and commands of this task, with paths relative to the workspace. " +
	"Every change is checkpointed. The user reviews the work and merges it."

// Session makes calls. The library's sessions and the client's both implement it.
type Session interface {
	Call(ctx context.Context, call api.ToolCall) (api.ToolResult, error)
}

// Approver answers questions. The library's runtime and the client both implement it.
type Approver interface {
	Answer(ctx context.Context, request api.AnswerRequest) (api.Approval, error)
}

// Backend is what one client is served.
type Backend struct {
	Tools   []api.Tool
	Session Session
	// Approver lets the client's user answer questions. Leave it nil when the
	// client is not the operator's, such as an agent inside the sandbox.
	Approver Approver
}

// Serve speaks to one client, a message to a line, until its input ends. It
// answers a malformed line with an error, and goes on.
func Serve(ctx context.Context, b Backend, in io.Reader, out io.Writer) error {
	l := &lines{in: bufio.NewReader(in), out: out, batches: map[jsonrpc.ID]*batch{}}
	return newServer(ctx, b).Run(ctx, &sdk.IOTransport{Reader: l, Writer: l, MaxLineLength: -1})
}

type serverKey struct{}

// Handler serves streamable HTTP. It is stateless, so any replica can take any
// request. Clients of protocols before 2026-07-28 therefore cannot be asked
// questions, and cancel a call by dropping its request.
func Handler(backend func(*http.Request) (Backend, error)) http.Handler {
	streamable := sdk.NewStreamableHTTPHandler(func(r *http.Request) *sdk.Server {
		server, _ := r.Context().Value(serverKey{}).(*sdk.Server)
		return server
	}, &sdk.StreamableHTTPOptions{Stateless: true, MaxRequestBodyBytes: 2 * tool.MaxArguments})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b, err := backend(r)
		if err != nil {
			httpwire.Fail(w, err)
			return
		}
		streamable.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), serverKey{}, newServer(r.Context(), b))))
	})
}

// newServer ends every call when life does.
func newServer(life context.Context, b Backend) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "berth", Version: build.Current().Version}, &sdk.ServerOptions{
		Instructions: instructions, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	handler := func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		return b.handle(ctx, request)
	}
	for _, t := range b.Tools {
		hints := &sdk.ToolAnnotations{
			ReadOnlyHint: t.Hints.ReadOnly, DestructiveHint: &t.Hints.Destructive,
			IdempotentHint: t.Hints.Idempotent, OpenWorldHint: &t.Hints.OpenWorld,
		}
		offered := &sdk.Tool{Name: t.Name, Description: t.Description, InputSchema: t.Schema, Annotations: hints}
		offer(server, offered, handler)
	}
	server.AddReceivingMiddleware(withoutPrompts)
	return server
}

// offer leaves out a tool whose schema MCP cannot carry. The SDK panics at one, and
// a remote session's custom tool must not take the server down.
func offer(server *sdk.Server, t *sdk.Tool, handler sdk.ToolHandler) {
	defer func() { _ = recover() }()
	server.AddTool(t, handler)
}

// withoutPrompts keeps the SDK from answering for a capability that the server
// has not declared.
func withoutPrompts(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		if strings.HasPrefix(method, "prompts/") {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "berth has tools, and no prompts"}
		}
		return next(ctx, method, request)
	}
}

func (b Backend) handle(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	progress, own := &reporter{}, ctx
	ctx = caller.WithProgress(ctx, func(p api.Progress) { progress.report(own, request, p) })
	call := api.ToolCall{Tool: request.Params.Name, Arguments: request.Params.Arguments}
	call.ID, _ = request.Params.Meta["claudecode/toolUseId"].(string) // MCP itself has no such id
	result := b.call(ctx, call)
	if open := result.Approval; open != nil && b.Approver != nil && canAsk(request) {
		state := request.Params.RequestState
		if state == "" {
			return question(*open), nil
		}
		// The state came back through the client, so it counts only if this
		// very call has just raised the question that it names.
		if state != open.ID {
			const why = "the answer is to another question than this call raises; " +
				"nothing was run; repeat the call without it"
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: why}
		}
		if answer, given := answerIn(request); given {
			_, err := b.Approver.Answer(ctx, api.AnswerRequest{ID: open.ID, Answer: string(answer)})
			if err == nil {
				result = b.call(ctx, call)
			} else {
				result.Text += "\nThe answer given was not accepted: " + tool.Failure(err).Text
			}
		}
	}
	// There is no structured content: clients that get both show only one.
	out := &sdk.CallToolResult{IsError: result.IsError}
	if text := result.Text + progress.end(); text != "" {
		out.Content = append(out.Content, &sdk.TextContent{Text: text})
	}
	for _, image := range result.Images {
		out.Content = append(out.Content, &sdk.ImageContent{MIMEType: image.MediaType, Data: image.Data})
	}
	return out, nil
}

func (b Backend) call(ctx context.Context, call api.ToolCall) api.ToolResult {
	result, err := b.Session.Call(ctx, call)
	if err != nil {
		return tool.Failure(err)
	}
	return result
}

// reporter passes progress on, and keeps the notes for the result, because a
// client need not show progress at all.
type reporter struct {
	mu    sync.Mutex
	sent  float64
	notes strings.Builder
	ended bool
}

func (r *reporter) report(ctx context.Context, request *sdk.CallToolRequest, p api.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.Kind == api.ProgressNote {
		r.notes.WriteString("\n[Note: " + p.Message + "]")
	}
	if token := request.Params.GetProgressToken(); token != nil && !r.ended {
		r.sent++
		_ = request.Session.NotifyProgress(ctx,
			&sdk.ProgressNotificationParams{ProgressToken: token, Progress: r.sent, Message: p.Message})
	}
}

func (r *reporter) end() (notes string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = true
	return r.notes.String()
}
