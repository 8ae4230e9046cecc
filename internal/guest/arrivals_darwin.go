package guest

import "os"

// arrivals tells nothing here, so each pipe is read as soon as it is found ready.
type arrivals struct{}

func watchArrivals(...*os.File) *arrivals { return nil }

func (*arrivals) take() []int { return nil }

func (*arrivals) close() {}
