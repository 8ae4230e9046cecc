package network

import (
	"net"
	"os/exec"
	"testing"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/dev/need"
)

func TestWhileASandboxCanConnectNoDescendantIsAdmitted(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	accept := func(err error) (conn net.Conn) {
		if err == nil {
			conn, err = l.Accept()
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	child := exec.CommandContext(t.Context(), need.Program(t, "perl"), "-MIO::Socket::INET", "-e",
		"my $c = IO::Socket::INET->new(shift) or die; <$c>", l.Addr().String())
	t.Cleanup(func() { _ = child.Wait() })
	fromChild := accept(child.Start())
	client, err := net.Dial("tcp", l.Addr().String())
	fromSelf := accept(err)
	defer client.Close()

	g := &Guard{Settings: config.Default}
	if !g.Admits(fromChild) {
		t.Error("with no such sandbox, a child was refused")
	}
	g.watch(t.Context().Done())
	if inside, outside := g.Admits(fromChild), g.Admits(fromSelf); inside || !outside {
		t.Errorf("the child is admitted: %t; this process: %t", inside, outside)
	}
}
