package record

import "time"

// Handover says that a workspace's sandbox still runs, and waits for the next holder of
// the lease.
type Handover struct {
	// Ticket admits one owner to the guest.
	Ticket []byte `json:"ticket"`
	// Key opens what the last owner left with the guest. That has secrets, which neither the
	// store nor the sandbox can read alone, and it ends with the guest.
	Key []byte `json:"key"`
	// Version is that of the protocol which the guest speaks.
	Version string `json:"version"`
	// Until is when the guest stops waiting, and ends.
	Until time.Time `json:"until"`
}
