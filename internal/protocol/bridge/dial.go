package bridge

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
)

// Dial is all that [Program] does: it uses a verb, by default [MCP], of the
// bridge that a value of [Variable] names, until the owner has no more to say.
func Dial(args []string, variable string, in io.Reader, out io.Writer) error {
	address, token, found := strings.Cut(variable, "/")
	if !found {
		return errors.New(Variable + " is not set; pass it on from the agent that berth started")
	}
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return fmt.Errorf("the workspace does not answer; has its agent ended? %w", err)
	}
	defer conn.Close()
	if _, err := fmt.Fprintln(conn, token, cmp.Or(strings.Join(args, " "), string(MCP))); err != nil {
		return err
	}
	reply := bufio.NewReader(conn)
	if answer, _ := reply.ReadString('\n'); answer != welcome {
		return errors.New(cmp.Or(strings.TrimSpace(answer), "the workspace hung up"))
	}
	go func() {
		_, _ = io.Copy(conn, in)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	_, err = io.Copy(out, reply)
	return err
}
