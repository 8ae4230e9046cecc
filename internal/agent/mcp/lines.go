package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// lines stands between a client's streams and the SDK, which ends the session at
// the first line that it cannot decode. It answers such a line itself, and passes
// on only well-formed messages, one to a line.
//
// The SDK would also end it at a batch, which MCP had only before 2025-06-18, so
// each message of a batch is passed on alone, and their responses are gathered.
type lines struct {
	in     *bufio.Reader
	unread bytes.Buffer

	mu  sync.Mutex
	out io.Writer
	// batches has, by its id, the batch that a request still owes a response.
	batches map[jsonrpc.ID]*batch
}

type batch struct {
	responses []json.RawMessage
	owed      int
}

// Close leaves the streams open, for their owner.
func (*lines) Close() error { return nil }

// Read gives the SDK the client's next messages.
func (l *lines) Read(p []byte) (int, error) {
	for l.unread.Len() == 0 {
		line, readErr := l.readLine()
		if err := l.admit(line); err != nil {
			return 0, err
		}
		if readErr != nil && l.unread.Len() == 0 {
			return 0, readErr
		}
	}
	return l.unread.Read(p)
}

// readLine keeps only enough of a line that is too long to tell that it is.
func (l *lines) readLine() (line []byte, _ error) {
	for {
		part, err := l.in.ReadSlice('\n')
		if len(line) <= maxMessage {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func (l *lines) admit(line []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(line) > maxMessage {
		why := fmt.Sprintf("the message is longer than %d bytes", maxMessage)
		return l.send(refusal(nil, jsonrpc.CodeInvalidRequest, why))
	}
	line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF")))
	var members []json.RawMessage
	switch {
	case len(line) == 0:
		return nil
	case !json.Valid(line):
		return l.send(refusal(nil, jsonrpc.CodeParseError, "the line is not JSON"))
	case line[0] == '[' && json.Unmarshal(line, &members) == nil && len(members) > 0:
		return l.admitBatch(members)
	}
	if _, err := jsonrpc.DecodeMessage(line); err != nil {
		return l.send(invalid(line))
	}
	l.pass(line)
	return nil
}

func (l *lines) admitBatch(members []json.RawMessage) error {
	b := &batch{}
	for _, member := range members {
		message, err := jsonrpc.DecodeMessage(member)
		request, _ := message.(*jsonrpc.Request)
		call := request != nil && request.IsCall()
		if err != nil || call && l.batches[request.ID] != nil {
			b.responses = append(b.responses, invalid(member))
			continue
		}
		if call {
			l.batches[request.ID] = b
			b.owed++
		}
		l.pass(member)
	}
	return l.finish(b)
}

func (l *lines) pass(message []byte) {
	l.unread.Write(message)
	l.unread.WriteByte('\n')
}

// Write takes one of the SDK's messages.
func (l *lines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.batches) > 0 {
		message, _ := jsonrpc.DecodeMessage(line) // the SDK has just encoded it
		if response, ok := message.(*jsonrpc.Response); ok && l.batches[response.ID] != nil {
			b := l.batches[response.ID]
			delete(l.batches, response.ID)
			b.responses, b.owed = append(b.responses, bytes.Clone(line)), b.owed-1
			return len(line), l.finish(b)
		}
	}
	return l.out.Write(line)
}

func (l *lines) finish(b *batch) error {
	if b.owed > 0 || len(b.responses) == 0 {
		return nil
	}
	all, err := json.Marshal(b.responses)
	if err != nil {
		return err
	}
	return l.send(all)
}

func (l *lines) send(message []byte) error {
	_, err := l.out.Write(append(message, '\n'))
	return err
}

// invalid refuses JSON that is no message, under its id if it has one.
func invalid(message []byte) []byte {
	var head struct {
		ID json.RawMessage `json:"id"`
	}
	if json.Unmarshal(message, &head) != nil || len(head.ID) == 0 || !bytes.ContainsAny(head.ID[:1], `"-0123456789`) {
		head.ID = nil
	}
	return refusal(head.ID, jsonrpc.CodeInvalidRequest, "this is not a JSON-RPC 2.0 message")
}

// refusal is an error response. Without an id, that is null.
func refusal(id json.RawMessage, code int64, why string) []byte {
	response, _ := json.Marshal(struct { // it holds only valid JSON
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   jsonrpc.Error   `json:"error"`
	}{"2.0", id, jsonrpc.Error{Code: code, Message: why + "; nothing was done"}})
	return response
}
