package record

import "github.com/berth/berth/internal/config/contract"

// Landing is what one merge of a workspace did to its targets.
type Landing struct {
	// Moves has one for each repository whose target moved.
	Moves []Move `json:"moves,omitempty"`
	// Unproven is set when the targets never stood at Before, because others landed
	// in the same move. It is the contract under which going back there must pass.
	Unproven *contract.Contract `json:"unproven,omitempty"`
	// TakingBack is true from the start of an unmerge, and TakenBack from its end.
	TakingBack bool `json:"taking_back,omitempty"`
	TakenBack  bool `json:"taken_back,omitempty"`
}

// Move is one repository's part of a [Landing].
type Move struct {
	// Repo is the repository's ID, and Head the workspace's commit that was merged.
	Repo   string `json:"repo"`
	Head   string `json:"head"`
	Into   string `json:"into"`
	Before string `json:"before"`
	After  string `json:"after"`
}
