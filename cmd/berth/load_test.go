package main

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

// loadedServer starts berth serve on loopback with the repository shop. peak
// returns the most memory that it has had, in MB.
func loadedServer(t *testing.T) (c *client.Client, peak func() int) {
	need.Env(t, "BERTH_TEST_LONG")
	env := append(gittest.Env(), "BERTH_HOME="+t.TempDir())
	berth := func(args ...string) *exec.Cmd {
		cmd := exec.Command("berth", args...)
		cmd.Env = env
		return cmd
	}
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	check(berth("repo", "add", "shop", gittest.New(t, map[string]string{"README": "hello\n"})).Run())
	token, err := berth("token", "create", "load").Output()
	check(err)
	server := berth("serve", "--listen", "127.0.0.1:0")
	stdout, err := server.StdoutPipe()
	check(err)
	check(server.Start())
	t.Cleanup(func() {
		check(server.Process.Signal(syscall.SIGTERM))
		check(server.Wait())
	})
	url, err := bufio.NewReader(stdout).ReadString('\n')
	check(err)
	c, err = client.New(client.Options{
		Server: url, Token: string(token), Transport: &http.Transport{MaxIdleConnsPerHost: 200},
	})
	check(err)
	return c, func() (mb int) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.Process.Pid))
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		if _, err := fmt.Sscan(rest, &mb); err != nil {
			need.Skip(t, "needs /proc to measure memory")
		}
		return mb >> 10
	}
}

func TestOneServerHoldsTwoHundredSessionsForAMinute(t *testing.T) {
	const sessions, workspaces = 200, 20
	c, peak := loadedServer(t)
	var ids []string
	for i := range workspaces {
		ws, err := c.Create(t.Context(), api.CreateRequest{Name: fmt.Sprint("w", i), Dir: "shop"})
		if err != nil {
			t.Fatal(err)
		}
		ids = append(ids, ws.ID())
	}
	var calls atomic.Int64
	all, ctx := errgroup.WithContext(t.Context())
	for i := range sessions {
		all.Go(func() error {
			a := c.Assignment(api.Assignment{Session: fmt.Sprint("s", i), ID: "a", Epoch: 1})
			_, err := a.Bind(ctx, api.BindRequest{Workspace: ids[i%workspaces]})
			if err == nil {
				_, err = a.PrepareExecution(ctx, api.ExecutionRequest{})
			}
			if err == nil {
				_, err = a.Apply(ctx, api.Preparation{Finalize: true})
			}
			for end := time.Now().Add(time.Minute); err == nil && time.Now().Before(end); time.Sleep(time.Second) {
				file, text := fmt.Sprint("f", i), rand.Text()
				for _, call := range []api.ToolCall{
					{Tool: "Write", Arguments: fmt.Appendf(nil, `{"file_path":%q,"content":%q}`, file, text)},
					{Tool: "Bash", Arguments: fmt.Appendf(nil, `{"command":"grep %s %s"}`, text, file)},
				} {
					if result, err := a.Call(ctx, call); err != nil || result.IsError {
						return fmt.Errorf("session %d, %s: %s: %w", i, call.Tool, result.Text, err)
					}
					calls.Add(1)
				}
			}
			if err == nil {
				_, err = a.Release(ctx)
			}
			return err
		})
	}
	if err := all.Wait(); err != nil {
		t.Fatal(err)
	}
	t.Logf("%d calls, at most %d MB", calls.Load(), peak())
	if peak() >= 500 {
		t.Error("the server took 500 MB or more")
	}
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func TestAGigabyteIsExportedInConstantMemory(t *testing.T) {
	const files, size = 16, 64 << 20
	c, peak := loadedServer(t)
	ws, err := c.Create(t.Context(), api.CreateRequest{Name: "large", Dir: "shop"})
	if err != nil {
		t.Fatal(err)
	}
	// The content is random, since compression would hide a buffer of zeros.
	export := func(from, to int) (mb int) {
		for i := from; i < to; i++ {
			file, err := os.Create(filepath.Join(ws.Path(), fmt.Sprint("part", i)))
			if err == nil {
				_, err = io.CopyN(file, rand.Reader, size)
			}
			if err := errors.Join(err, file.Close()); err != nil {
				t.Fatal(err)
			}
		}
		var streamed counter
		if _, err := ws.Export(t.Context(), api.ExportRequest{Format: api.ExportTar}, &streamed); err != nil ||
			int(streamed) < to*size {
			t.Fatalf("%d bytes, %v", streamed, err)
		}
		return peak()
	}
	small, large := export(0, 2), export(2, files)
	t.Logf("at most %d MB for 128 MiB, and %d MB for 1 GiB", small, large)
	if large-small >= 64 {
		t.Error("the server's memory grows with the export")
	}
}
