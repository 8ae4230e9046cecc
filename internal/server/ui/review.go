package ui

import (
	"encoding/json"
	"net/http"

	"github.com/coder/websocket"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// addReview adds the operations that start agents, talk to them and compare their attempts.
func (o operations) addReview(mux *http.ServeMux) {
	handle(mux, "GET /api/tasks", o.taskChoices)
	converse(mux, "GET /api/tasks/start", o.startTask)
	handle(mux, "GET /api/workspaces/{id}/race", on(o, o.race))
	handle(mux, "POST /api/workspaces/{id}/prompt", on(o, sendPrompt))
	handle(mux, "GET /api/workspaces/{id}/screen",
		on(o, func(r *http.Request, ws *client.Workspace) (api.Screen, error) {
			return ws.AgentScreen(r.Context(), api.AgentRequest{Handle: r.URL.Query().Get("handle")})
		}))
	handle(mux, "POST /api/workspaces/{id}/shells", on(o, startShell))
	handle(mux, "POST /api/workspaces/{id}/shells/{handle}/close",
		on(o, func(r *http.Request, ws *client.Workspace) (api.Process, error) {
			// An interactive shell ignores the signal that asks it to end.
			return ws.Kill(r.Context(), api.KillRequest{Handle: r.PathValue("handle"), Mode: api.StopKill})
		}))
	converse(mux, "GET /api/workspaces/{id}/terminal", o.connectTerminal)
}

func sendPrompt(r *http.Request, ws *client.Workspace) (none struct{}, _ error) {
	req, err := body[api.SendRequest](r)
	if err != nil {
		return none, err
	}
	req.Prompt = true
	return none, ws.SendToAgent(r.Context(), req)
}

// converse serves an operation on a WebSocket, in the frames of the HTTP API: the page sends
// the request, and gets progress, and last the result or the error.
func converse[In, Out any](
	mux *http.ServeMux, pattern string, f func(*http.Request, In, *httpwire.Socket) (Out, error),
) {
	mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"berth"}})
		if err != nil {
			return // it has answered
		}
		// Sending and closing fail only when the page has gone.
		defer conn.Close(websocket.StatusNormalClosure, "")
		socket := httpwire.NewSocket(r.Context(), conn)
		first, err := socket.Receive()
		var in In
		if err != nil || json.Unmarshal(first.Item, &in) != nil {
			_ = socket.SendFrame(httpwire.Frame{Error: fault.New(fault.Invalid, "the request cannot be read")})
			return
		}
		ctx := client.WithProgress(r.Context(), func(p api.Progress) {
			_ = socket.SendFrame(httpwire.Frame{Progress: &p})
		})
		out, err := f(r.WithContext(ctx), in, socket)
		var last httpwire.Frame
		if err == nil {
			last.Result, err = json.Marshal(out)
		}
		if err != nil {
			last.Error = fault.From(err)
		}
		_ = socket.SendFrame(last)
	})
}
