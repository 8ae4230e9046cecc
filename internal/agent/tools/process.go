package tools

import (
	"context"
	"fmt"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/tool"
)

const (
	defaultWait = 5 * time.Second
	// quiet is the pause after which a burst of output counts as complete.
	quiet = 400 * time.Millisecond
)

type outputArgs struct {
	Handle string `json:"handle" jsonschema:"The handle that Bash gave."`
	Cursor *int64 `json:"cursor,omitempty" jsonschema:"The byte to read from, 0 being the start. By default, whatever is new."`
	WaitMS *int64 `json:"wait_ms,omitempty" jsonschema:"How long to wait for output or for the end; 5000 by default, and at most 40000."`
}

func (s *shell) newOutput() tool.Tool {
	const description = "Get a process's output and state. " +
		"It waits until the process ends, or prints something and pauses."
	return acting("ProcessOutput", description, s.prepareOutput).WithHints(api.ToolHints{})
}

func (s *shell) prepareOutput(ctx context.Context, w workspace, a outputArgs) (tool.Plan, error) {
	wait := defaultWait
	if a.WaitMS != nil {
		wait = milliseconds(max(*a.WaitMS, -1))
	}
	if wait < 0 || a.Cursor != nil && *a.Cursor < 0 {
		return tool.Plan{}, fault.New(fault.Invalid, "cursor and wait_ms cannot be negative")
	}
	j, err := s.find(ctx, w, a.Handle)
	return tool.Plan{Summary: a.Handle, Run: func(ctx context.Context) (tool.Result, error) {
		if a.Cursor == nil {
			return s.unseen(ctx, j, wait)
		}
		if err := j.awaitPause(ctx, *a.Cursor, min(wait, s.options.Patience)); err != nil {
			return tool.Result{}, err
		}
		info := s.report(j)
		text, next := j.page(*a.Cursor, maxOutput)
		j.cursor.Store(max(next, j.cursor.Load()))
		if more := info.OutputBytes - next; more > 0 {
			text = withLine(text, fmt.Sprintf("[There are %d more bytes. Continue with cursor=%d.]", more, next))
		}
		return tool.Result{Text: withLine(text, j.state(info))}, nil
	}}, err
}

// unseen returns the output that the session has not seen, and the state.
func (s *shell) unseen(ctx context.Context, j *job, wait time.Duration) (tool.Result, error) {
	cursor := j.cursor.Load()
	if err := j.awaitPause(ctx, cursor, min(wait, s.options.Patience)); err != nil {
		return tool.Result{}, err
	}
	info := s.report(j)
	text, next := j.ends(cursor)
	j.cursor.Store(next)
	return tool.Result{Text: withLine(withLine(text, j.state(info)), s.blocked(j))}, nil
}

// awaitPause waits until the process is done, or has printed past a cursor and
// paused, or the time is up.
func (j *job) awaitPause(ctx context.Context, cursor int64, wait time.Duration) error {
	end, told := time.Now().Add(wait), time.Now()
	for size := j.Info().OutputBytes; time.Now().Before(end); {
		select {
		case <-j.Done():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(quiet, time.Until(end))):
		}
		before := size
		size = j.Info().OutputBytes
		if size > cursor && size == before {
			break
		}
		if time.Since(told) >= progressEvery {
			told = time.Now()
			j.progress(ctx)
		}
	}
	return nil
}

type inputArgs struct {
	Handle string `json:"handle" jsonschema:"The handle that Bash gave."`
	Data   string `json:"data,omitempty" jsonschema:"Exactly what to type. End a line with a newline."`
	EOF    bool   `json:"eof,omitempty" jsonschema:"End its input, after any data."`
	Rows   uint16 `json:"rows,omitempty" jsonschema:"With cols, the terminal's new size."`
	Cols   uint16 `json:"cols,omitempty" jsonschema:"With rows, the terminal's new size."`
}

func (s *shell) newInput() tool.Tool {
	const description = "Send input to a process that Bash started with run_in_background or tty, " +
		"and get what it prints in reply."
	return acting("ProcessInput", description, func(ctx context.Context, w workspace, a inputArgs) (tool.Plan, error) {
		j, err := s.find(ctx, w, a.Handle)
		switch {
		case err != nil:
		case a == inputArgs{Handle: a.Handle}:
			err = fault.New(fault.Invalid, "there is nothing to send").WithHint("give data, eof, or rows and cols")
		case j.Info().Origin != origin || j.Private():
			// It may be a person's shell, or a program whose input a custom tool checks.
			err = fault.New(fault.Ownership, "%s was not started by Bash, so it cannot be typed into", a.Handle)
		}
		return tool.Plan{Summary: a.Handle, Run: func(ctx context.Context) (tool.Result, error) {
			sending, cancel := context.WithTimeout(ctx, defaultWait)
			defer cancel()
			err := j.send(sending, a)
			if err != nil && sending.Err() != nil && ctx.Err() == nil {
				err = fault.New(fault.Busy, "%s is not reading its input, and may yet get what was sent", a.Handle).
					WithHint("look at it with ProcessOutput")
			}
			if err != nil {
				return tool.Result{}, err
			}
			return s.unseen(ctx, j, 2*time.Second)
		}}, err
	}).WithHints(api.ToolHints{Destructive: true, OpenWorld: true}).Alone()
}

func (j *job) send(ctx context.Context, a inputArgs) (err error) {
	if a.Rows != 0 || a.Cols != 0 {
		err = j.Resize(ctx, api.TerminalSize{Rows: a.Rows, Cols: a.Cols})
	}
	if err == nil && a.Data != "" {
		err = j.Write(ctx, []byte(a.Data))
	}
	if err == nil && a.EOF {
		err = j.CloseStdin(ctx)
	}
	return err
}

type stopArgs struct {
	Handle string       `json:"handle" jsonschema:"The handle that Bash gave."`
	Mode   api.StopMode `json:"mode,omitempty" enum:"interrupt,terminate,kill" jsonschema:"interrupt is Ctrl-C; terminate, the default, kills it if it does not end."`
}

func (s *shell) newStop() tool.Tool {
	const description = "Stop a process and all that it started, and get its last output."
	return acting("ProcessStop", description, func(ctx context.Context, w workspace, a stopArgs) (tool.Plan, error) {
		j, err := s.find(ctx, w, a.Handle)
		if err == nil && s.options.ReadOnly && !j.own {
			err = fault.New(fault.Ownership, "a read-only session can stop only the processes that it started")
		}
		return tool.Plan{Summary: a.Handle, Run: func(ctx context.Context) (tool.Result, error) {
			if err := j.Stop(ctx, a.Mode); err != nil {
				return tool.Result{}, err
			}
			return s.unseen(ctx, j, 0)
		}}, err
	}).WithHints(api.ToolHints{Destructive: true, Idempotent: true}).Alone()
}
