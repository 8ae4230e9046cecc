package api

// OpenSessionRequest opens a session that lasts as long as its WebSocket. It
// declares the caller's own tools and functions, for which the server calls back.
type OpenSessionRequest struct {
	// ID is optional.
	ID       string `json:"id,omitempty"`
	ReadOnly bool   `json:"read_only,omitempty"`
	Insist   bool   `json:"insist,omitempty"`
	// PatienceMS is how many milliseconds Bash waits before it hands back a handle.
	PatienceMS int64 `json:"patience_ms,omitempty"`
	// Rules are added to the operator's. Only an operator's token can give one that allows.
	Rules  Rules         `json:"rules,omitzero"`
	Tools  []CustomTool  `json:"tools,omitempty"`
	Agents []CustomAgent `json:"agents,omitempty"`
	// Middleware counts the caller's pieces of middleware.
	Middleware int `json:"middleware,omitempty"`
	// Asks says that the caller answers approvals, which takes an operator's token.
	Asks bool `json:"asks,omitempty"`
	// Env says that the caller has variables for each command.
	Env bool `json:"env,omitempty"`
}

// Rules are permission rules, as config.toml writes them.
type Rules struct {
	Deny  []string `json:"deny,omitempty"`
	Ask   []string `json:"ask,omitempty"`
	Allow []string `json:"allow,omitempty"`
}

// CustomTool declares a tool that runs in the caller's process. The server holds
// it to the declaration. Its read-only hint makes it an evidence tool.
type CustomTool struct {
	Tool
	// Needs is the set of bindings that it gets, as package tool numbers them.
	Needs uint `json:"needs,omitempty"`
	// Kinds are those of the access that an evidence tool may require.
	Kinds      []string `json:"kinds,omitempty"`
	Sequential bool     `json:"sequential,omitempty"`
	Witness    bool     `json:"witness,omitempty"`
}

// CustomAgent declares a type of child agent that runs in the caller's process.
type CustomAgent struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Modes       []string `json:"modes,omitempty"`
	Models      []string `json:"models,omitempty"`
	Efforts     []string `json:"efforts,omitempty"`
	Isolation   string   `json:"isolation,omitempty"`
}

// SessionBatch is the calls of one model turn, with the session that they belong to.
type SessionBatch struct {
	SessionRequest
	Calls []ToolCall `json:"calls"`
}

// ToolResults are those of a batch, in the order of its calls.
type ToolResults struct {
	Results []ToolResult `json:"results"`
}

// SessionEvidence asks a session whether what one of its tools saw still holds.
type SessionEvidence struct {
	SessionRequest
	Evidence Evidence `json:"evidence"`
}
