package sshd_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/server/sshd"
)

// These tests have what OpenSSH's client cannot be made to send. The scripts named ssh*
// in cmd/berth use that client.

type connection struct {
	*ssh.Client
	rig *berthtest.Rig
	ws  *berth.Workspace
	// served is closed when the server has returned.
	served chan struct{}
}

func connect(t *testing.T) connection {
	t.Parallel()
	c := connection{rig: berthtest.New(t, ""), served: make(chan struct{})}
	c.ws = c.rig.New(gittest.New(t, map[string]string{"README": "hello\n"}), "fix")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	berthtest.Must(t, err)
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	berthtest.Must(t, err)
	far, err := listener.Accept()
	berthtest.Must(t, err)
	go func() {
		defer close(c.served)
		_ = sshd.Server{Workspace: c.ws, Note: func(string) {}}.Serve(context.WithoutCancel(c.rig.Ctx), far)
	}()
	config := &ssh.ClientConfig{HostKeyCallback: ssh.InsecureIgnoreHostKey()}
	conn, channels, requests, err := ssh.NewClientConn(near, "fix", config)
	berthtest.Must(t, err)
	c.Client = ssh.NewClient(conn, channels, requests)
	t.Cleanup(c.hangUp)
	return c
}

func (c connection) hangUp() {
	_ = c.Close()
	<-c.served
}

// start returns once the command has printed a line.
func (c connection) start(t *testing.T, terminal bool, line string) (*ssh.Session, *bufio.Reader) {
	t.Helper()
	session, err := c.NewSession()
	berthtest.Must(t, err)
	if terminal {
		berthtest.Must(t, session.RequestPty("vt100", 24, 80, nil))
	}
	_, err = session.StdinPipe()
	berthtest.Must(t, err)
	stdout, err := session.StdoutPipe()
	berthtest.Must(t, err)
	berthtest.Must(t, session.Start(line))
	out := bufio.NewReader(stdout)
	_, err = out.ReadString('\n')
	berthtest.Must(t, err)
	return session, out
}

func TestSignalsReachTheCommand(t *testing.T) {
	c := connect(t)
	for signal, status := range map[ssh.Signal]int{ssh.SIGINT: 130, ssh.SIGTERM: 143, ssh.SIGKILL: 137} {
		session, _ := c.start(t, false, "echo ready; exec sleep 600")
		berthtest.Must(t, session.Signal(signal))
		exit, ok := errors.AsType[*ssh.ExitError](session.Wait())
		if !ok || exit.ExitStatus() != status || exit.Signal() != string(signal) {
			t.Errorf("after %s: %v", signal, exit)
		}
	}
}

func TestATerminalIsResized(t *testing.T) {
	session, out := connect(t).start(t, true,
		`echo ready; while [ "$(stty size)" = "24 80" ]; do sleep 0.02; done; echo $TERM $(stty size)`)
	berthtest.Must(t, session.WindowChange(50, 132))
	if got, _ := io.ReadAll(out); string(got) != "vt100 50 132\r\n" {
		t.Errorf("got %q", got)
	}
}

func TestAHangUpEndsCommandsButNotWhatALauncherLeaves(t *testing.T) {
	c := connect(t)
	c.start(t, false, "echo deaf; exec sleep 600")
	c.start(t, true, "echo on a terminal; exec sleep 600")
	launcher, _ := c.start(t, false, "sleep 600 >/dev/null 2>&1 & echo launched")
	berthtest.Must(t, launcher.Wait())
	c.hangUp()
	list, err := c.ws.Processes(c.rig.Ctx)
	berthtest.Must(t, err)
	if len(list.Processes) != 3 {
		t.Fatalf("%+v", list)
	}
	for _, p := range list.Processes {
		if left := strings.Contains(strings.Join(p.Command, " "), "launched"); left == (p.State == api.ProcessEnded) {
			t.Errorf("%q is %s", p.Command, p.State)
		}
	}
}

func TestSFTPAppendsInOrder(t *testing.T) {
	c := connect(t)
	files, err := sftp.NewClient(c.Client, sftp.UseConcurrentWrites(false))
	berthtest.Must(t, err)
	file, err := files.OpenFile("README", os.O_WRONLY|os.O_APPEND)
	berthtest.Must(t, err)
	more := strings.Repeat("0123456789", 20000)
	_, err = file.Write([]byte(more))
	berthtest.Must(t, errors.Join(err, file.Close(), files.Close()))
	if got, _ := os.ReadFile(filepath.Join(c.ws.Path(), "README")); string(got) != "hello\n"+more {
		t.Errorf("got %d bytes, from %.20q", len(got), got)
	}
}
