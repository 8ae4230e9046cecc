package proc

import (
	"slices"
	"testing"
)

func TestTheTablesAgreeWithSockDiag(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			_, server := connect(t, address)
			peer, found := findPeer(server)
			// A reading can miss a socket while others come and go.
			for range 20 {
				if table, _ := readTables(); found && slices.Contains(table, peer) {
					return
				}
			}
			t.Errorf("the tables lack %+v", peer)
		})
	}
}
