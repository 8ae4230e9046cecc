package config

import (
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

const (
	// DefaultParallel is how many attempts of a race run at once unless the request says.
	DefaultParallel = 4
	// MaxAttempts is how many a race can have.
	MaxAttempts = 64
)

// CheckRace refuses a request that no attempt could carry out.
func CheckRace(req api.RaceRequest) error {
	switch {
	case req.Attempts < 1 || req.Attempts > MaxAttempts:
		return fault.New(fault.Invalid, "a race cannot have %d attempts", req.Attempts).
			WithHint("choose from 1 to %d", MaxAttempts)
	case req.Parallel < 0:
		return fault.New(fault.Invalid, "%d attempts cannot run at once", req.Parallel).WithHint("choose 1 or more")
	case req.TimeoutMS < 0:
		return fault.New(fault.Invalid, "the time limit is negative").WithHint("leave it out for no limit")
	}
	for _, entry := range req.Env {
		if strings.Index(entry, "=") < 1 {
			return fault.New(fault.Invalid, "%q is not a variable", entry).WithHint("write it as NAME=value")
		}
	}
	return nil
}
