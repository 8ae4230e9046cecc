// Package modeltest stands in for a model, so that real agents can be tested
// without one. It speaks enough of the streaming APIs of OpenAI, Anthropic and
// Google to make the tool calls of a script, one a turn.
package modeltest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Closing is what the model says when its script has ended.
const Closing = "The script has ended."

// call is one turn. Server is empty for a tool of the agent's own.
type call struct{ server, tool, input string }

// Model is an HTTP handler. It keeps no state: a request holds the conversation,
// and so says how far the script has come.
type Model struct {
	script []call
	heard  func(results []string)
}

// New reads a script, in which each line is a tool's name, or SERVER/NAME for an
// MCP server's, and then its input. An input that is a JSON string is free text.
// Heard gets the results of all calls when the script has ended.
func New(script string, heard func(results []string)) *Model {
	m := &Model{heard: heard}
	for line := range strings.Lines(strings.TrimSpace(script)) {
		name, input, _ := strings.Cut(strings.TrimSpace(line), " ")
		c := call{tool: name, input: input}
		if server, tool, ok := strings.Cut(name, "/"); ok {
			c.server, c.tool = server, tool
		}
		m.script = append(m.script, c)
	}
	return m
}

// request has the fields of all three APIs that matter here.
type request struct {
	Tools []json.RawMessage
	Input []struct {
		Type   string
		Output json.RawMessage
	}
	Messages []struct{ Content json.RawMessage }
	Contents []struct {
		Parts []struct{ FunctionResponse json.RawMessage }
	}
}

func (r request) results() (results []string) {
	for _, item := range r.Input {
		if strings.HasSuffix(item.Type, "_call_output") {
			results = append(results, string(item.Output))
		}
	}
	for _, message := range r.Messages {
		var blocks []struct {
			Type    string
			Content json.RawMessage
		}
		_ = json.Unmarshal(message.Content, &blocks) // plain text has no blocks
		for _, block := range blocks {
			if block.Type == "tool_result" {
				results = append(results, string(block.Content))
			}
		}
	}
	for _, content := range r.Contents {
		for _, part := range content.Parts {
			if part.FunctionResponse != nil {
				results = append(results, string(part.FunctionResponse))
			}
		}
	}
	return results
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var answer func(w io.Writer, id string, next *call)
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/responses"):
		answer = openAI
	case strings.HasSuffix(path, "/messages"):
		answer = anthropic
	case strings.HasSuffix(path, ":streamGenerateContent"):
		answer = google
	}
	var req request
	if answer == nil || json.NewDecoder(r.Body).Decode(&req) != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	switch results := req.results(); {
	case len(req.Tools) == 0: // an aside, such as asking for a title
		answer(w, "aside", nil)
	case len(results) < len(m.script):
		answer(w, fmt.Sprint("call_", len(results)), &m.script[len(results)])
	default:
		m.heard(results)
		answer(w, "end", nil)
	}
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always has a JSON form
	return quoted
}

func event(w io.Writer, kind, format string, args ...any) {
	fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, fmt.Sprintf(format, args...))
}

func openAI(w io.Writer, id string, next *call) {
	item := fmt.Sprintf(`"type":"message","role":"assistant","content":[{"type":"output_text","text":%q}]`, Closing)
	switch {
	case next == nil:
	case next.input[0] == '"':
		item = fmt.Sprintf(`"type":"custom_tool_call","call_id":%q,"name":%q,"input":%s`, id, next.tool, next.input)
	default:
		item = fmt.Sprintf(`"type":"function_call","call_id":%q,"name":%q,"arguments":%s`,
			id, next.tool, quote(next.input))
		if next.server != "" {
			item += fmt.Sprintf(`,"namespace":"mcp__%s"`, next.server)
		}
	}
	event(w, "response.created", `,"response":{"id":%q}`, id)
	event(w, "response.output_item.done", `,"item":{%s}`, item)
	event(w, "response.completed", `,"response":{"id":%q}`, id)
}

func anthropic(w io.Writer, id string, next *call) {
	block, delta, reason := `"type":"text","text":""`, fmt.Sprintf(`"type":"text_delta","text":%q`, Closing), "end_turn"
	if next != nil {
		name := next.tool
		if next.server != "" {
			name = "mcp__" + next.server + "__" + name
		}
		block = fmt.Sprintf(`"type":"tool_use","id":%q,"name":%q,"input":{}`, id, name)
		delta, reason = fmt.Sprintf(`"type":"input_json_delta","partial_json":%s`, quote(next.input)), "tool_use"
	}
	event(w, "message_start",
		`,"message":{"id":%q,"type":"message","role":"assistant","model":"scripted","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`, id)
	event(w, "content_block_start", `,"index":0,"content_block":{%s}`, block)
	event(w, "content_block_delta", `,"index":0,"delta":{%s}`, delta)
	event(w, "content_block_stop", `,"index":0`)
	event(w, "message_delta", `,"delta":{"stop_reason":%q},"usage":{"output_tokens":1}`, reason)
	event(w, "message_stop", "")
}

func google(w io.Writer, _ string, next *call) {
	part := fmt.Sprintf(`"text":%q`, Closing)
	if next != nil {
		name := next.tool
		if next.server != "" {
			name = "mcp_" + next.server + "_" + name
		}
		part = fmt.Sprintf(`"functionCall":{"name":%q,"args":%s}`, name, next.input)
	}
	fmt.Fprintf(w, `data: {"candidates":[{"content":{"role":"model","parts":[{%s}]},"finishReason":"STOP"}]}`+"\n\n",
		part)
}
