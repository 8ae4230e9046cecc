package mcp

import (
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/api"
	"github.com/berth/berth/gate"
)

const (
	questionKey = "approval"
	answerField = "answer"
)

// canAsk reports whether the client shows forms. One that names no mode does.
func canAsk(request *sdk.CallToolRequest) bool {
	c := request.ClientCapabilities()
	return c != nil && c.Elicitation != nil && (c.Elicitation.Form != nil || c.Elicitation.URL == nil)
}

// question is a result that asks. For an older protocol the SDK turns it into
// a request to the client, and calls the handler again.
func question(open api.Approval) *sdk.CallToolResult {
	message := fmt.Sprintf("In the workspace %s, %s wants to:\n  %s\n\nWhy you are asked:\n  %s",
		open.Name, open.Tool, strings.Join(open.Needs, "\n  "), strings.Join(open.Reasons, "\n  "))
	answers := []any{"once", "no"}
	if len(open.Always) > 0 {
		message += "\n\n\"always\" saves, for this repository:\n  " + strings.Join(open.Always, "\n  ")
		answers = []any{"once", "always", "no"}
	}
	return &sdk.CallToolResult{RequestState: open.ID, InputRequests: sdk.InputRequestMap{questionKey: &sdk.ElicitParams{
		Mode: "form", Message: message,
		RequestedSchema: &jsonschema.Schema{
			Type: "object", Required: []string{answerField}, Properties: map[string]*jsonschema.Schema{
				answerField: {Type: "string", Title: "Allow it?", Enum: answers},
			},
		},
	}}}
}

// answerIn finds no answer when the user dismissed the form, which leaves the
// question open.
func answerIn(request *sdk.CallToolRequest) (answer gate.Answer, given bool) {
	response, _ := request.Params.InputResponses[questionKey].(*sdk.ElicitResult)
	if response == nil {
		return "", false
	}
	if response.Action == "decline" {
		return gate.No, true
	}
	text, given := response.Content[answerField].(string)
	return gate.Answer(text), given && response.Action == "accept"
}
