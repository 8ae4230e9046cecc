package tools

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/network/proxy"
	"github.com/berth/berth/internal/process"
)

// A result shows this many bytes of output: when there is more, mostly the end,
// which is where errors are.
const (
	maxOutput = 30_000
	headShare = 8_000
)

// job is a process as one session knows it.
type job struct {
	*process.Process
	// own is true when the session started it.
	own     bool
	timeout time.Duration
	// stdout and stderr are for the tool that started it.
	stdout, stderr io.Reader
	// cursor is how far the session has read its output.
	cursor atomic.Int64

	// These belong to the shell's lock.
	blocked func() []proxy.Blocked
	// reported is set once a result has told of its end.
	reported bool
	// told holds the blocked hosts that a result has named.
	told []string
}

// ends returns the output from a cursor, without its middle if it is long.
func (j *job) ends(cursor int64) (text string, next int64) {
	size := j.Info().OutputBytes
	if size-cursor <= maxOutput {
		return j.page(cursor, maxOutput)
	}
	head, from := j.page(cursor, headShare)
	start := max(from, j.Cursor(headShare-maxOutput))
	tail, next := j.page(start, maxOutput-headShare)
	gap := fmt.Sprintf("[%d bytes are left out. For them: ProcessOutput with handle=%s and cursor=%d.]\n",
		start-from, j.Handle(), from)
	return withLine(head, gap) + tail, next
}

// page returns up to limit bytes of output from a cursor. It leaves a character
// that is not whole yet to the next page.
func (j *job) page(cursor int64, limit int) (text string, next int64) {
	var out []byte
	part := api.Output{Next: cursor}
	for limit > 0 {
		part = j.Read(part.Next, limit)
		if part.Dropped > 0 {
			const note = "\n[%d bytes were not kept. To keep all of a command's output, send it to a file.]\n"
			out = fmt.Appendf(clip.TrimEnd(out), note, part.Dropped)
		}
		out, limit = append(out, part.Data...), limit-len(part.Data)
		if len(part.Data) == 0 {
			break
		}
	}
	if cursor > 0 {
		out = clip.TrimStart(out)
	}
	whole := out
	if !part.End {
		whole = clip.TrimEnd(out)
	}
	return plainText(string(whole), j.Info().TTY), part.Next - int64(len(out)-len(whole))
}

// plainText drops the colours and cursor movements that a model cannot use.
func plainText(text string, terminal bool) string {
	if strings.Contains(text, "\x1b") {
		text = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\)|[ -/]*[0-~])`).
			ReplaceAllString(text, "")
	}
	if terminal {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	return text
}

func (j *job) progress(ctx context.Context) {
	info := j.Info()
	tail, _ := j.page(max(info.OutputBytes-200, 0), 200)
	tail = strings.TrimSpace(tail)
	caller.Status(ctx, "running for %s: %s", time.Since(info.Started).Round(time.Second),
		strings.ToValidUTF8(tail[strings.LastIndexAny(tail, "\r\n")+1:], ""))
}

func (j *job) state(info api.Process) string {
	switch info.State {
	case api.ProcessEnded:
		return "[Ended: " + ending(info) + ".]"
	case api.ProcessLingering:
		return fmt.Sprintf(
			"[The shell has ended (%s), and left running: %s. Their handle, for ProcessOutput and ProcessStop, is %s.]",
			ending(info), strings.Join(info.Survivors, ", "), info.Handle)
	}
	text := fmt.Sprintf("[Still running, with the handle %s. ProcessOutput waits for more", info.Handle)
	if j.TakesInput() && !j.Private() {
		text += ", ProcessInput types into it"
	}
	text += " and ProcessStop ends it."
	if j.timeout > 0 {
		text += fmt.Sprintf(" Its time limit is %s.", j.timeout)
	}
	return text + "]"
}

func ending(info api.Process) string {
	switch {
	case info.Reason == api.EndTimedOut:
		return "its time limit passed; set a larger timeout, or run_in_background"
	case info.Reason == api.EndShutdown:
		return "the workspace was stopped, or a file that it was writing to was replaced"
	case info.Reason != api.EndExited && info.Reason != "", info.ExitCode == nil:
		return string(info.Reason)
	case info.Signal != "":
		return fmt.Sprintf("exit code %d, by %s", *info.ExitCode, info.Signal)
	}
	return fmt.Sprintf("exit code %d", *info.ExitCode)
}
