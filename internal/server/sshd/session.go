package sshd

import (
	"context"
	"fmt"
	"io"
	"math"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

const (
	// exitFailure is what ssh itself exits with when it fails.
	exitFailure = 255
	// hangUpGrace is how long a command whose client has gone has to end by itself. An
	// editor's launcher does, and so leaves its server running for the next connection.
	hangUpGrace = time.Second
)

// session is one channel, which runs at most one command.
type session struct {
	Server
	channel ssh.Channel
	request api.ExecRequest
	signals chan api.StopMode
	resizes chan api.TerminalSize
	// unread says that the client takes no more output.
	unread atomic.Bool
	// ended is nil until the command starts.
	ended chan struct{}
}

func (s Server) serveSession(ctx context.Context, asked ssh.NewChannel) {
	channel, requests, err := asked.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	ctx, terminate := context.WithCancel(ctx)
	defer terminate()
	n := &session{
		Server: s, channel: channel, signals: make(chan api.StopMode, 8), resizes: make(chan api.TerminalSize, 1),
	}
	for request := range requests {
		if n.ended == nil && n.takeCommand(request) {
			_ = request.Reply(true, nil)
			n.ended = make(chan struct{})
			go n.run(ctx)
			continue
		}
		_ = request.Reply(n.handle(request), nil)
	}
	if n.ended == nil {
		return
	}
	if n.request.Terminal != nil {
		terminate()
	}
	defer time.AfterFunc(hangUpGrace, terminate).Stop()
	<-n.ended
}

// farSCP matches the command that an scp client sends for its original protocol.
var farSCP = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^scp( -[dpqrv]+)* -[dpqrv]*[tf][dpqrv]* `)
})

// zedData is for Zed's server, whose sockets lie in its data folder. Beneath a sandbox's
// home, their paths are longer than a socket's can be. Only Zed goes by this variable.
const zedData = "FLATPAK_XDG_DATA_HOME=/tmp/.zed-data"

// takeCommand reports whether a request is for a command that can be run.
func (n *session) takeCommand(request *ssh.Request) bool {
	if request.Type == "shell" {
		n.request.Mode = api.ExecShell
		return true
	}
	var asked struct{ Text string }
	if ssh.Unmarshal(request.Payload, &asked) != nil {
		return false
	}
	switch {
	case request.Type == "subsystem" && asked.Text == "sftp":
		n.request.Mode, n.request.Argv, n.request.Terminal = api.ExecBuiltin, []string{api.BuiltinSFTP}, nil
	case request.Type != "exec":
		return false
	case farSCP().MatchString(asked.Text):
		n.request.Mode, n.request.Argv = api.ExecBuiltin, []string{asked.Text}
	default:
		n.request.Mode, n.request.Argv = api.ExecShell, []string{asked.Text}
		if strings.Contains(asked.Text, ".zed_server/") {
			n.request.Env = append(n.request.Env, zedData)
		}
	}
	return true
}

// handle reports whether it granted any other request.
func (n *session) handle(request *ssh.Request) bool {
	switch request.Type {
	case "env":
		return n.ended == nil && n.setVariable(request.Payload)
	case "pty-req":
		return n.ended == nil && n.openTerminal(request.Payload)
	case "window-change":
		return n.resize(request.Payload)
	case "signal":
		return n.signal(request.Payload)
	case "eow@openssh.com":
		n.unread.Store(true)
		return true
	case "auth-agent-req@openssh.com", "auth-agent-req":
		n.Note("agent forwarding is refused: it would lend your keys to all that runs in the workspace")
	case "x11-req":
		n.Note("X11 forwarding is refused: it would lend your screen and keyboard to the workspace")
	}
	return false
}

func (n *session) setVariable(payload []byte) bool {
	var v struct{ Name, Value string }
	if ssh.Unmarshal(payload, &v) != nil || v.Name == "" || strings.Contains(v.Name, "=") {
		return false
	}
	n.request.Env = append(n.request.Env, v.Name+"="+v.Value)
	return true
}

func terminalSize(rows, cols uint32) api.TerminalSize {
	return api.TerminalSize{Rows: uint16(min(rows, math.MaxUint16)), Cols: uint16(min(cols, math.MaxUint16))}
}

func (n *session) openTerminal(payload []byte) bool {
	var t struct {
		Name                      string
		Cols, Rows, Width, Height uint32
		Modes                     string
	}
	if ssh.Unmarshal(payload, &t) != nil {
		return false
	}
	n.request.Terminal = new(terminalSize(t.Rows, t.Cols))
	if t.Name != "" {
		n.request.Env = append(n.request.Env, "TERM="+t.Name)
	}
	return true
}

func (n *session) resize(payload []byte) bool {
	var t struct{ Cols, Rows, Width, Height uint32 }
	if ssh.Unmarshal(payload, &t) != nil || n.request.Terminal == nil {
		return false
	}
	select {
	case <-n.resizes: // only the newest size matters
	default:
	}
	n.resizes <- terminalSize(t.Rows, t.Cols)
	return true
}

var stopModes = map[ssh.Signal]api.StopMode{
	ssh.SIGINT: api.StopInterrupt, ssh.SIGTERM: api.StopTerminate, ssh.SIGHUP: api.StopTerminate,
	ssh.SIGQUIT: api.StopKill, ssh.SIGKILL: api.StopKill,
}

func (n *session) signal(payload []byte) bool {
	var s struct{ Name string }
	if ssh.Unmarshal(payload, &s) != nil || stopModes[ssh.Signal(s.Name)] == "" {
		return false
	}
	select {
	case n.signals <- stopModes[ssh.Signal(s.Name)]:
		return true
	default:
		return false
	}
}

// Write takes the command's stdout, which meets a broken pipe once the client has had enough.
func (n *session) Write(data []byte) (int, error) {
	if n.unread.Load() {
		return 0, io.ErrClosedPipe
	}
	return output{n.channel}.Write(data)
}

type output struct{ io.Writer }

func (o output) Write(data []byte) (int, error) {
	written, err := o.Writer.Write(data)
	if err != nil {
		return written, io.ErrClosedPipe
	}
	return written, nil
}

// run runs the command. Its end is reported only after the checkpoint that follows it.
func (n *session) run(ctx context.Context) {
	defer close(n.ended)
	defer n.channel.Close()
	p, err := n.Workspace.Exec(ctx, n.request, api.Streams{
		Stdin: n.channel, Stdout: n, Stderr: output{n.channel.Stderr()}, Signals: n.signals, Resizes: n.resizes,
	})
	status := exitFailure
	if err != nil {
		failure := fault.From(err)
		n.explain(strings.TrimSpace(failure.Message + "\n" + failure.Hint))
	} else if p.ExitCode != nil {
		status = *p.ExitCode
	}
	if p.Reason == api.EndShutdown {
		n.explain(
			"the command was ended: its workspace was stopped or removed, or a file that it wrote to was replaced")
	}
	_ = n.channel.CloseWrite()
	if name, signalled := strings.CutPrefix(p.Signal, "SIG"); signalled {
		_, _ = n.channel.SendRequest("exit-signal", false, ssh.Marshal(struct {
			Name              string
			CoreDumped        bool
			Message, Language string
		}{Name: name}))
	}
	// After a signal too, so that ssh exits with 128 plus its number, and not as if it had failed.
	_, _ = n.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
}

func (n *session) explain(text string) {
	text = "berth: " + text + "\n"
	if n.request.Terminal != nil {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	fmt.Fprint(n.channel.Stderr(), text)
}
