package proc

import (
	"net"
	"os"
	"slices"
	"testing"
)

// connect returns both ends of a connection to a listener of the test's own.
func connect(t *testing.T, address string) (client, server net.Conn) {
	t.Helper()
	l, err := net.Listen("tcp", address)
	if err != nil {
		t.Skipf("this machine has no %s: %v", address, err)
	}
	t.Cleanup(func() { l.Close() })
	if client, err = net.Dial("tcp", l.Addr().String()); err == nil {
		server, err = l.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close(); server.Close() })
	return client, server
}

func TestAClientIsKnownWhileItHoldsItsSocket(t *testing.T) {
	self, _ := Read(os.Getpid())
	parent, _ := Read(os.Getppid())
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			client, server := connect(t, address)
			if !FromThisUser(server) || !FromOneOf(server, []Entry{parent, self}) {
				t.Error("this process was not recognised")
			}
			if FromOneOf(server, []Entry{parent}) {
				t.Error("another process was taken for the client")
			}
			port := uint16(server.LocalAddr().(*net.TCPAddr).Port)
			ports, err := PortsOf([]Entry{self})
			if !slices.Contains(ports, port) || slices.Contains(ports, uint16(client.LocalAddr().(*net.TCPAddr).Port)) {
				t.Errorf("the ports are %v, %v; want %d and not the client's", ports, err, port)
			}
			client.Close()
			if FromThisUser(server) {
				t.Error("a socket that nobody holds was taken for this user's")
			}
		})
	}
}

func TestSplitLeavesOutAProcessWhoseParentIsUnknown(t *testing.T) {
	table := []Entry{
		{PID: 1}, {PID: 5, Parent: 1}, {PID: 6, Parent: 5}, {PID: 7, Parent: 6}, {PID: 8, Parent: 1},
		{PID: 9, Parent: 99}, {PID: 10, Parent: 11}, {PID: 11, Parent: 10},
	}
	descendants, others := Split(table, 5)
	if !slices.Equal(descendants, table[2:4]) || !slices.Equal(others, []Entry{table[0], table[1], table[4]}) {
		t.Errorf("descendants %v, others %v", descendants, others)
	}
}
