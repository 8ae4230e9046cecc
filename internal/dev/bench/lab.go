package main

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// lab is a scratch directory with the binary and the corpus. Its methods end the
// row on any failure: see attempt.
type lab struct {
	ctx     context.Context //nolint:containedctx // a lab is one run
	dir     string
	berth   string
	origin  string
	machine string
	env     []string
	// made has the repositories that rows share, by name.
	made     map[string]string
	cleanups []func()
}

type failure struct{ error }

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

// attempt runs f and its clean-ups, and returns what it gave to must.
func (l *lab) attempt(f func()) (err error) {
	defer func() {
		for _, cleanup := range slices.Backward(l.cleanups) {
			cleanup()
		}
		l.cleanups = nil
		switch p := recover().(type) {
		case nil:
		case failure:
			err = p.error
		default:
			panic(p)
		}
	}()
	f()
	return nil
}

func (l *lab) open() {
	l.dir, l.made = get(filepath.EvalSymlinks(get(filepath.Abs(l.dir)))), map[string]string{}
	l.env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "BERTH_") || strings.HasPrefix(entry, "GIT_")
	})
	l.env = append(l.env, "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Bench", "GIT_AUTHOR_EMAIL=bench@example.com", "GIT_COMMITTER_NAME=Bench",
		"GIT_COMMITTER_EMAIL=bench@example.com")
	if l.berth == "" {
		l.berth = filepath.Join(l.dir, "berth")
		l.run("", "env", "CGO_ENABLED=0", "go", "build", "-o", l.berth, "github.com/berth/berth/cmd/berth")
	}
	l.berth = get(filepath.Abs(l.berth))
	processor, _ := os.ReadFile("/proc/cpuinfo")
	_, model, _ := strings.Cut(string(processor), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	l.machine = fmt.Sprintf("%d cores of %s, %s, %s, uid %d. The corpus has %d files.",
		runtime.NumCPU(), cmp.Or(model, runtime.GOARCH),
		l.run("", "uname", "-sr"), l.run("", "git", "version"), os.Geteuid(), len(l.files(l.corpus())))
}

func (l *lab) command(dir string, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, slices.Clip(l.env)
	return cmd
}

func (l *lab) run(dir string, argv ...string) string { return output(l.command(dir, argv...)) }

func output(cmd *exec.Cmd) string {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		must(fmt.Errorf("%s: %w\n%s", cmd, err, stderr.String()))
	}
	return strings.TrimSuffix(string(out), "\n")
}

// scratch returns a directory that goes when the row ends.
func (l *lab) scratch() string {
	dir := get(os.MkdirTemp(l.dir, ""))
	l.cleanups = append(l.cleanups, func() { removeAll(dir) })
	return dir
}

func removeAll(dir string) {
	if os.RemoveAll(dir) != nil {
		_ = exec.Command("chmod", "-R", "u+rwx", dir).Run()
		_ = os.RemoveAll(dir)
	}
}

func write(path, content string) {
	must(os.MkdirAll(filepath.Dir(path), 0o755))
	must(os.WriteFile(path, []byte(content), 0o644))
}

// settle keeps one trial's writes out of the next one's time.
func settle() { syscall.Sync() }

func megabytes(dir string) float64 {
	var blocks int64
	must(filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			blocks += get(entry.Info()).Sys().(*syscall.Stat_t).Blocks
		}
		return err
	}))
	return float64(blocks) * 512 / 1e6
}
