package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/build"
	"github.com/berth/berth/internal/base/caller"
)

const (
	origin = "http://localhost"
	ifIdle = "if_idle"
)

// Connect returns a client of the daemon, which it starts, or replaces with
// this newer build, as needed. The client starts it again if it goes away.
func (l Launcher) Connect(ctx context.Context) (*client.Client, error) {
	conn, c, err := l.dialOrStart(ctx)
	if err != nil {
		return nil, err
	}
	if err := ownConfinement().admit(c); err != nil {
		conn.Close()
		return nil, err
	}
	if build.Current().Newer(c.Build) {
		conn, err = l.replace(ctx, conn, c)
		if err != nil {
			return nil, err
		}
	}
	token, err := os.ReadFile(l.Dir.file(tokenFile))
	if err != nil {
		conn.Close()
		return nil, l.Dir.unusable(err)
	}
	first := make(chan net.Conn, 1)
	first <- conn
	l.Preflight = nil
	return client.New(client.Options{Server: origin, Token: string(token), Local: true, Transport: &http.Transport{
		DisableCompression: true, MaxIdleConnsPerHost: 8,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			select {
			case conn := <-first:
				return conn, nil
			default:
				conn, _, err := l.dialOrStart(ctx)
				return conn, err
			}
		},
	}})
}

// replace stops an older daemon unless it is in use, and connects again.
func (l Launcher) replace(ctx context.Context, conn net.Conn, older card) (net.Conn, error) {
	// A failure means that another client has just replaced it.
	if status, err := l.Dir.ask(ctx, conn, http.MethodPost, stopPath+"?"+ifIdle); err == nil && status.Running {
		users := fmt.Sprintf("%d other connection(s)", status.Clients)
		if len(status.Busy) > 0 {
			users = "processes in " + strings.Join(status.Busy, ", ")
		}
		caller.Note(ctx, "the daemon (pid %d) is an older berth, %s, and is busy with %s; "+
			"it is replaced once idle, or by berth daemon stop", older.PID, older.Build.Version, users)
	}
	conn, _, err := l.dialOrStart(ctx)
	return conn, err
}

// Status asks the daemon about itself. It starts none and creates nothing.
func (d Dir) Status(ctx context.Context) (Status, error) {
	conn, c, err := d.dial()
	if err == nil {
		return d.ask(ctx, conn, http.MethodGet, statusPath)
	}
	status := Status{State: string(d), Log: d.file(logFile)}
	status.Running, err = d.alive()
	if err != nil {
		return status, d.unusable(err)
	} else if status.Running {
		status.PID = c.PID
	}
	return status, nil
}

// Stop ends the daemon with its workspaces' processes, and returns once it has
// gone. The status has the PID that it had, or zero if there was none.
func (d Dir) Stop(ctx context.Context) (Status, error) {
	wait, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	status := Status{State: string(d), Log: d.file(logFile)}
	for {
		conn, c, failed := d.dial()
		switch {
		case failed == nil && status.PID != 0 && c.PID != status.PID:
			conn.Close()
			return status, nil // someone else has started a successor
		case failed == nil:
			var answer Status
			answer, failed = d.ask(wait, conn, http.MethodPost, stopPath)
			if failed == nil {
				status = answer
			} else if fault.Is(failed, fault.Unauthorized) {
				return status, failed
			}
		}
		switch alive, err := d.alive(); {
		case err != nil:
			return status, d.unusable(err)
		case !alive:
			return status, nil
		case ctx.Err() != nil:
			return status, fault.From(ctx.Err())
		case wait.Err() != nil:
			return status, fault.New(fault.CleanupUnconfirmed, "berth's daemon (pid %d) has not stopped", c.PID).
				WithHint("see %s; ending that process loses no work", d.file(logFile))
		}
		time.Sleep(pollEvery)
	}
}

// ask makes one request of the daemon itself, and closes the connection.
func (d Dir) ask(ctx context.Context, conn net.Conn, method, path string) (status Status, err error) {
	defer conn.Close()
	token, _ := os.ReadFile(d.file(tokenFile)) // the daemon says so if it is missing
	req, err := http.NewRequestWithContext(ctx, method, origin+path, nil)
	if err != nil {
		return status, err
	}
	req.Header.Set("Authorization", "Bearer "+string(token))
	dial := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	once := &http.Transport{DisableKeepAlives: true, DialContext: dial}
	resp, err := once.RoundTrip(req)
	if err != nil {
		return status, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return status, fault.New(fault.Unauthorized, "the daemon does not accept the token in %s", d.file(tokenFile)).
			WithHint("end its process, which loses no work; %s names it", d.file(cardFile))
	}
	err = json.NewDecoder(resp.Body).Decode(&status)
	return status, err
}
