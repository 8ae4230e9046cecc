package sandbox

import "errors"

// RunVeil is never needed here: Seatbelt hides paths by itself.
func RunVeil() error { return errors.ErrUnsupported }
