package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/berth/berth/api"
)

// model is a conversation over Anthropic's Messages API. Nothing here is berth's
// business: put your own provider's SDK in its place.
type model struct {
	name     string
	messages []message
}

type message struct {
	Role    string  `json:"role"`
	Content []block `json:"content"`
}

type block struct {
	Type      string          `json:"type"`
	Text      string          `json:"text,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	ToolUseID string          `json:"tool_use_id,omitempty"`
	Content   string          `json:"content,omitempty"`
	IsError   bool            `json:"is_error,omitempty"`
}

// turn gives the model the task at first, and then the results of its last calls.
// It returns what the model says, and its next calls.
func (m *model) turn(
	ctx context.Context, tools []api.Tool, task string, results []api.ToolResult,
) (said string, calls []api.ToolCall, _ error) {
	var told []block
	if len(m.messages) == 0 {
		told = append(told, block{Type: "text", Text: task})
	}
	for _, r := range results {
		told = append(told, block{Type: "tool_result", ToolUseID: r.ID, Content: r.Text, IsError: r.IsError})
	}
	m.messages = append(m.messages, message{"user", told})
	answer, err := m.send(ctx, tools)
	if err != nil {
		return "", nil, err
	}
	m.messages = append(m.messages, message{"assistant", answer})
	for _, b := range answer {
		if b.Type == "tool_use" {
			calls = append(calls, api.ToolCall{ID: b.ID, Tool: b.Name, Arguments: b.Input})
			said += "→ " + b.Name
		}
		said += b.Text + "\n"
	}
	return said, calls, nil
}

func (m *model) send(ctx context.Context, tools []api.Tool) ([]block, error) {
	var offered []map[string]any
	for _, t := range tools {
		offered = append(offered,
			map[string]any{"name": t.Name, "description": t.Description, "input_schema": t.Schema})
	}
	body, err := json.Marshal(map[string]any{
		"model": m.name, "max_tokens": 16000, "stream": true, "tools": offered, "messages": m.messages,
	})
	if err != nil {
		return nil, err
	}
	url := cmp.Or(os.Getenv("ANTHROPIC_BASE_URL"), "https://api.anthropic.com") + "/v1/messages"
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Anthropic-Version", "2023-06-01")
	req.Header.Set("X-Api-Key", os.Getenv("ANTHROPIC_API_KEY"))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<10))
		return nil, fmt.Errorf("the model answered %s: %s", resp.Status, why)
	}
	return readBlocks(resp.Body)
}

// readBlocks puts a streamed answer together.
func readBlocks(stream io.Reader) (blocks []block, _ error) {
	var input string
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var event struct {
			Type  string
			Block block `json:"content_block"`
			Delta struct {
				Text string
				JSON string `json:"partial_json"`
			}
		}
		data, ok := strings.CutPrefix(lines.Text(), "data:")
		if !ok || json.Unmarshal([]byte(data), &event) != nil {
			continue
		}
		switch last := len(blocks) - 1; {
		case event.Type == "content_block_start":
			blocks, input = append(blocks, event.Block), ""
		case event.Type == "content_block_delta" && last >= 0:
			blocks[last].Text += event.Delta.Text
			input += event.Delta.JSON
			if input != "" {
				blocks[last].Input = json.RawMessage(input)
			}
		case event.Type == "error":
			return nil, fmt.Errorf("the model failed: %s", data)
		case event.Type == "message_stop":
			return blocks, nil
		}
	}
	return nil, cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
}
