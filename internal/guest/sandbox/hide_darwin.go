package sandbox

import "errors"

// RunHide is never needed here: Seatbelt hides paths by itself.
func RunHide() error { return errors.ErrUnsupported }
