package record

import (
	"fmt"

	"github.com/berth/berth/fault"
)

// Unrecorded is the error of an operation that has had its effect, and then
// failed to write that down. The cause's own code, such as a full disk's, would
// tell the caller that nothing has changed. It returns nil for nil.
func Unrecorded(err error, effect string, args ...any) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.OutcomeUnknown, "%s, but that could not be recorded: %w", fmt.Sprintf(effect, args...), err).
		WithHint("remove the cause, then repeat the command")
}
