package api

import "time"

// Outcome is how a proof of readiness, or a validation, ended.
type Outcome string

// The outcomes.
const (
	OutcomeReady    Outcome = "ready"
	OutcomeFailed   Outcome = "failed"
	OutcomeDataSkew Outcome = "data_skew"
)

// Readiness is the evidence of one proof: what ran, on what, and how it ended.
type Readiness struct {
	Outcome Outcome `json:"outcome"`
	Steps   []Step  `json:"steps"`
	// Commit, Contract (a digest) and Sandbox say what was proven.
	Commit   string    `json:"commit"`
	Contract string    `json:"contract"`
	Sandbox  string    `json:"sandbox"`
	Time     time.Time `json:"time"`
}

// Step is one command of a proof.
type Step struct {
	Phase    string `json:"phase"`
	Command  string `json:"command"`
	ExitCode int    `json:"exit_code"`
	Cached   bool   `json:"cached"`
	// Output is the redacted tail of what the command printed.
	Output string `json:"output"`
}

// Service is a supervised process that the contract declares.
type Service struct {
	Name string `json:"name"`
	Port int    `json:"port,omitempty"`
	// URL opens the service from the host while the workspace is live.
	URL string `json:"url,omitempty"`
}
