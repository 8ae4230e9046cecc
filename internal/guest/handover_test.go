package guest

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

func TestAGuestThatNobodyTakesOverEnds(t *testing.T) {
	var asked wire.Ticket
	nobody := func(ctx context.Context, ticket wire.Ticket) (io.ReadWriteCloser, error) {
		asked = ticket
		<-ctx.Done()
		return nil, ctx.Err()
	}
	near, far := net.Pipe()
	ended := make(chan error, 1)
	go func() { ended <- newServer(Options{NextOwner: nobody}, nil).serve(context.Background(), far) }()
	owner, err := wire.NewClient(near)
	if err == nil {
		err = owner.HandOver(t.Context(), wire.HandOver{Ticket: wire.Ticket{7}, Wait: time.Millisecond})
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := <-ended; !fault.Is(err, fault.Canceled) || asked != (wire.Ticket{7}) {
		t.Errorf("it ended with %v, after waiting for %v", err, asked)
	}
}

// A rolling restart can move a sandbox twice, the second time just as the claims of the first run out.
func TestOnlyACommandThatItsNewOwnerNeverHadIsGivenUp(t *testing.T) {
	owner := func() net.Conn {
		near, far := net.Pipe()
		t.Cleanup(func() { near.Close() })
		go func() { _, _ = io.Copy(io.Discard, far) }()
		return near
	}
	for _, claimed := range []bool{true, false} {
		l := newLink()
		l.attach(owner())
		l.detach()
		l.offer()
		if claimed {
			l.attach(owner())
			l.detach()
		}
		if givenUp, usable := l.giveUp(), l.attach(owner()); givenUp == claimed || usable != claimed {
			t.Errorf("claimed: %t, given up: %t, usable: %t", claimed, givenUp, usable)
		}
	}
}
