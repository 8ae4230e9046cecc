package tool

import (
	"context"
	"time"
)

// Delegate controls the child agents of the calling session. It knows no other
// session's children, nor its children's own. A child is named by its ID or by
// the name that it was given; any other fails with not_found.
//
// Three things are kept apart: what a child is doing ([ChildState]), what
// became of a message ([Delivery]), and how a response ended ([End]).
type Delegate interface {
	// Start makes a child and gives it its first message. The name may be
	// empty, and so may all of the choice but its Type.
	Start(ctx context.Context, name string, choice AgentChoice, first Message) (Reply, error)
	// Send gives a child a message. A rejected one returns both a reply and an
	// error.
	Send(ctx context.Context, child string, m Message) (Reply, error)
	// Children lists the children, oldest first.
	Children() []Child
	// Collect returns, once each, the responses that have ended with nobody
	// waiting. With wait it first waits until the child has nothing left to do,
	// or the context ends.
	Collect(ctx context.Context, child string, wait bool) ([]Reply, error)
	// Interrupt ends the response under way and drops the queued messages. The
	// child stays usable.
	Interrupt(ctx context.Context, child string) (Child, error)
	// End ends a child and its own children. Their work is kept.
	End(ctx context.Context, child string) (Child, error)
}

// AgentChoice selects from the catalogue of agents. In a request an empty field
// means the catalogue's default; in a [Child] it means the harness's own.
type AgentChoice struct {
	Type string
	// Harness is the program that runs the agent.
	Harness             string
	Mode, Model, Effort string
	Isolation           Isolation
}

// Isolation says where a child works.
type Isolation string

// The isolations.
const (
	Fork     Isolation = "fork"      // a copy of the parent's workspace; the default
	Shared   Isolation = "shared"    // the parent's workspace
	ReadOnly Isolation = "read_only" // the parent's workspace, which it cannot change
)

// Child describes a child agent.
type Child struct {
	ID, Name string
	AgentChoice
	// Explicit names the choices that the parent made itself: harness, mode,
	// model, effort, isolation.
	Explicit []string
	State    ChildState
	// Reason says why it is unavailable.
	Reason string
	// Workspace is the name of its fork, once it has one.
	Workspace string
	// Queued counts waiting messages, and Unread the responses to collect.
	Queued, Unread int
}

// ChildState is what a child is doing.
type ChildState string

// The states of a child.
const (
	Starting    ChildState = "starting"
	Working     ChildState = "working"
	Idle        ChildState = "idle"
	Unavailable ChildState = "unavailable" // it has ended or crashed, for good
)

// Message is something said to a child.
type Message struct {
	Text string
	// Wait returns only when the response has ended. If the context ends first,
	// the child carries on and the response can be collected.
	Wait bool
	// Timeout interrupts the response if it has not ended by then, whether or
	// not anybody waits. Zero means never, and a negative one is invalid.
	Timeout time.Duration
}

// Delivery is what became of a message.
type Delivery string

// The deliveries.
const (
	Accepted    Delivery = "accepted"    // it began a response
	Injected    Delivery = "injected"    // it joined the response under way
	Queued      Delivery = "queued"      // it waits its turn
	Rejected    Delivery = "rejected"    // the child never got it, and will not
	Unknown     Delivery = "unknown"     // it may have arrived; it is not sent again
	Untrackable Delivery = "untrackable" // it arrived, but its response cannot be followed
)

// End is how a response ended.
type End string

// The ends of a response.
const (
	Completed   End = "completed"
	Interrupted End = "interrupted"
	Failed      End = "failed"
	TimedOut    End = "timed_out"
)

// Reply is how a message stands.
type Reply struct {
	Child Child
	// Response numbers the child's responses from 1. It is zero for a message
	// that has none to follow.
	Response int
	Delivery Delivery
	// End is empty until the response has ended.
	End End
	// Text is what the child said: the last 40 KB of it.
	Text string
	// Notes say why it failed, and what it was refused.
	Notes []string
}
