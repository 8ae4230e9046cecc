package httpwire

import "github.com/berth/berth/fault"

// The effects that a failed request can have had, as EffectHeader spells them.
const (
	EffectHeader = "Berth-Effect"

	Rejected = "rejected" // nothing happened
	Failed   = "failed"   // it ran, and the error says how far it got
	Unknown  = "unknown"  // it may or may not have happened
)

// Effect classifies an error.
func Effect(err error) string {
	switch code := fault.From(err).Code; {
	case code == fault.OutcomeUnknown, code == fault.CleanupUnconfirmed, code == fault.Canceled:
		return Unknown
	case code.Rejects():
		return Rejected
	default:
		return Failed
	}
}
