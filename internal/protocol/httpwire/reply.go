package httpwire

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/berth/berth/fault"
)

// Reply answers with one JSON value.
func Reply(w http.ResponseWriter, body any) { reply(w, http.StatusOK, body) }

// Fail answers with an error and its status.
func Fail(w http.ResponseWriter, err error) {
	failure := fault.From(err)
	FailWith(w, failure.Code.HTTPStatus(), failure)
}

// FailWith is for the few failures that HTTP has a more exact status for.
func FailWith(w http.ResponseWriter, status int, err *fault.Error) {
	if err.Code == fault.Unauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set(EffectHeader, Effect(err))
	reply(w, status, Failure{Error: OfRequest(w, err)})
}

// OfRequest returns an error, which may be nil, with the id of the request that w answers.
func OfRequest(w http.ResponseWriter, err *fault.Error) *fault.Error {
	if err == nil {
		return nil
	}
	named := *err
	named.RequestID = cmp.Or(w.Header().Get(RequestIDHeader), err.RequestID)
	return &named
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", JSON)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only when the client has gone
}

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
