package api

// Inference is the operator's word on inferring a contract for a repository that
// has no berth.toml.
type Inference string

// The answers, and the request that only shows what would be inferred.
const (
	InferenceUnanswered Inference = "unanswered"
	InferencePropose    Inference = "propose"
	InferenceAccept     Inference = "accept"
	InferenceDecline    Inference = "decline"
)

// Proposal is an inferred contract, for the operator to judge.
type Proposal struct {
	// Sources are the lock files and manifests that it was drawn from.
	Sources []string `json:"sources"`
	// Setup, Checks and Validate are its commands, as lines for sh.
	Setup    []string `json:"setup,omitempty"`
	Checks   []string `json:"checks,omitempty"`
	Validate []string `json:"validate,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}
