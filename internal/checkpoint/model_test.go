package checkpoint_test

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/scan"
)

const (
	modelLimit = 600
	mapperName = "map-and-write"
	// byWatcher, in place of a number of watches, starts as a claimed spare does.
	onHost = 0
)

// TestMain lets a guest run this program as a process that keeps a file mapped.
// For each byte of its input it writes that byte to the file, and echoes it.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != mapperName {
		os.Exit(m.Run())
	}
	memory, err := mapFile(os.Args[2])
	for b := make([]byte, 1); err == nil; {
		_, err = os.Stdin.Read(b)
		if err == nil {
			memory[0] = b[0]
			_, err = os.Stdout.Write(b)
		}
	}
}

func mapFile(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return syscall.Mmap(int(f.Fd()), 0, 1, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
}

func TestTreeEqualsItsModelWithAndWithoutTheWatcher(t *testing.T) {
	t.Parallel()
	seeds := uint64(3)
	if os.Getenv("BERTH_TEST_LONG") != "" {
		seeds = 16
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			walked := runModel(t, seed, -1)
			for name, watches := range map[string]int{
				"a watcher": 1000, "too few watches": 3, "a watcher on the host": onHost,
			} {
				for i, line := range runModel(t, seed, watches) {
					if line != walked[i] {
						t.Fatalf("with %s: %s\nwithout: %s", name, line, walked[i])
					}
				}
			}
		})
	}
}

// model does each operation to a real tree and to a map.
type model struct {
	*space
	random *rand.Rand
	now    tree
	// mapper, while it runs, writes one byte to the file db.
	mapper func(b byte)
	unmap  func()
}

// runModel returns the timeline that the operations made.
func runModel(t *testing.T, seed uint64, watches int) (timeline []string) {
	w := newWorld(t, map[string]string{
		"w/a": "one", "w/b/a": "two", "w/b/c/a": "three", "w/c": "", "db": "0", "flood": "",
		".gitignore": "node_modules\n*.log\n", "big": "small",
		"node_modules/.keep": "", "package.json": "{}", "target/a": "",
	})
	gittest.Git(t, w.repo, "add", "-f", "node_modules")
	gittest.Commit(t, w.repo, "Track a file among the dependencies", nil)
	m := &model{random: rand.New(rand.NewPCG(seed, 0)), unmap: func() {}}
	m.space = w.space(func(c *checkpoint.Config) {
		c.Limits.MaxFileSize, c.Discard = modelLimit, os.RemoveAll
		*c = c.WithWatches(watches).WithoutHandOver()
	})
	if watches == onHost {
		m.watchOnHost()
	}
	m.now = m.read()
	var (
		ids   []string
		trees = map[string]tree{}
	)
	remember := func(id string) {
		ids, trees[id] = append(ids, id), maps.Clone(m.now)
	}
	for range 250 {
		switch n := m.random.IntN(100); {
		case n < 64:
			m.change()
		case n < 68:
			m.unmap()
			m.undoInCache()
		case n < 86 || len(ids) == 0:
			remember(m.take(checkpoint.Options{Step: "step", Live: m.mapper != nil}).ID)
		case n < 88:
			m.unmap()
			if watches != onHost {
				m.restart()
			}
		default:
			m.unmap()
			id := pick(m, ids...)
			done := m.restore(id)
			remember(done.Saved)
			m.now = restored(m.now, trees[id])
			m.equals(m.now)
			remember(done.Checkpoint.ID)
		}
	}
	m.unmap()

	// The stored form alone has to give the same tree.
	last := m.take(checkpoint.Options{Full: true})
	fork := w.space()
	w.must(fork.Apply(w.ctx, last))
	want := maps.Clone(m.now)
	maps.DeleteFunc(want, func(name string, _ file) bool { return m.now.skips(name) && name != "big" })
	fork.equals(want)

	for _, c := range m.timeline() {
		timeline = append(timeline, fmt.Sprintf("%s %s %q", c.ID, c.Kind, c.Files))
	}
	return append(timeline, "end")
}

func (t tree) skips(name string) bool {
	_, proven := t["package.json"]
	ignored := ignoreFiles()[t[".gitignore"].data]
	inRebuildable := proven && ignored && strings.HasPrefix(name, "node_modules/") && name != "node_modules/.keep"
	return inRebuildable || len(t[name].data) > modelLimit || t[name].mode.Type() == fs.ModeNamedPipe
}

// ignoreFiles says of each whether it ignores all that node_modules could hold.
func ignoreFiles() map[string]bool {
	return map[string]bool{
		"node_modules\n*.log\n": true, "node_modules/\r\nw/b\r\ntarget\r\n": true, "node_modules/*\ntarget/\n": true,
		"": false, "*.log\nw\n": false, "node_modules/*\n!node_modules/p\n": false, "*\n!*/\n!q\n": false,
	}
}

// undoInCache has a command delete node_modules or a file tool write in it, and
// takes that back, whether or not checkpoints skip the folder.
func (m *model) undoInCache() {
	if m.random.IntN(2) == 0 {
		m.take(checkpoint.Options{})
		done := m.Protect(m.ctx, "rm -rf node_modules")
		m.must(os.RemoveAll(m.path("node_modules")))
		m.take(checkpoint.Options{Step: "delete"})
		done()
		m.undo()
	} else {
		file := fmt.Sprint("node_modules/new", m.random.IntN(3), "/file")
		m.take(checkpoint.Options{Hold: []string{file}})
		m.write(map[string]string{file: "by a tool"})
		m.take(checkpoint.Options{Step: "write", Hold: []string{file}})
		m.undo()
		_ = os.Remove(m.path(path.Dir(file))) // it stays, empty, if it is a cache of its own
	}
	m.equals(m.now)
}

// restored is the target, except where either side skips a path.
func restored(present, target tree) tree {
	result := tree{}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(present)), slices.Collect(maps.Keys(target))) {
		from := target
		if present.skips(name) || target.skips(name) {
			from = present
		}
		if f, ok := from[name]; ok {
			result[name] = f
		}
	}
	return result
}

func pick[T any](m *model, from ...T) T { return from[m.random.IntN(len(from))] }

// some returns a path beneath w, or w itself if nothing else fits.
func (m *model) some(fits func(file) bool) string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(m.now)), func(name string) bool {
		return !strings.HasPrefix(name, "w/") || !fits(m.now[name])
	})
	return pick(m, append(names, "w")...)
}

// place returns a path in an existing directory, which may be taken.
func (m *model) place() string {
	return path.Join(m.some(func(f file) bool { return f.mode.IsDir() }), m.name())
}

func (m *model) name() string {
	if runtime.GOOS == "linux" && m.random.IntN(12) == 0 {
		return "\xff\xfe"
	}
	return pick(m, "a", "a", "b", "b", "c", "x.log", "-rf", "new\nline", " *? ", `back\slash`, "日本語", "a.b",
		strings.Repeat("n", 100))
}

func (m *model) remove(name string) {
	m.must(os.RemoveAll(m.path(name)))
	maps.DeleteFunc(m.now, func(other string, _ file) bool {
		return other == name || strings.HasPrefix(other, name+"/")
	})
}

func (m *model) put(name string, f file) {
	m.remove(name)
	switch f.mode.Type() {
	case fs.ModeDir:
		m.must(os.Mkdir(m.path(name), 0o700))
	case fs.ModeSymlink:
		m.must(os.Symlink(f.data, m.path(name)))
	case fs.ModeNamedPipe:
		m.must(syscall.Mkfifo(m.path(name), 0o600))
	default:
		m.must(os.WriteFile(m.path(name), []byte(f.data), 0o600))
	}
	m.now[name] = f
	if f.mode != fs.ModeSymlink {
		m.must(os.Chmod(m.path(name), f.mode))
	}
}

func (m *model) text(size int) string {
	data := make([]byte, size)
	for i := range data {
		data[i] = pick[byte](m, 'x', 'y', '\r', '\n', 0, 0xff)
	}
	return string(data)
}

func (m *model) change() {
	fileMode := pick[fs.FileMode](m, 0o644, 0o644, 0o600, 0o755, 0o666)
	dirMode := fs.ModeDir | pick[fs.FileMode](m, 0o755, 0o700, 0o775, 0o777|fs.ModeSticky)
	switch n := m.random.IntN(100); {
	case n < 20:
		m.put(m.place(), file{fileMode, m.text(pick(m, 0, 1, 3, 500))})
	case n < 34:
		m.put(m.place(), file{mode: dirMode})
	case n < 40:
		m.put(m.place(), file{fs.ModeSymlink, pick(m, "a", "..", "../b", "nowhere")})
	case n < 46:
		m.remove(m.place())
	case n < 58:
		m.rename(m.some(func(file) bool { return true }), m.place())
	case n < 65:
		name := m.some(func(f file) bool { return f.mode != fs.ModeSymlink })
		f := m.now[name]
		f.mode = fileMode
		if m.now[name].mode.IsDir() {
			f.mode = dirMode
		}
		m.must(os.Chmod(m.path(name), f.mode))
		m.now[name] = f
	case n < 72:
		m.editInPlace(m.some(func(f file) bool { return f.mode.IsRegular() }))
	case n < 74:
		m.put("target/"+pick(m, "a", "run.csv"), file{fileMode, m.text(4)})
	case n < 76:
		m.remove("package.json")
		if m.random.IntN(3) > 0 {
			m.put("package.json", file{0o644, "{}"})
		}
	case n < 80:
		m.put(".gitignore", file{0o644, pick(m, slices.Sorted(maps.Keys(ignoreFiles()))...)})
	case n < 86:
		m.put("node_modules/"+pick(m, ".keep", "p", "q"), file{fileMode, m.text(4)})
	case n < 90:
		m.put("big", file{0o644, m.text(pick(m, modelLimit, modelLimit+1))})
	case n < 92:
		m.remove("pipe")
		if m.random.IntN(2) == 0 {
			m.put("pipe", file{mode: fs.ModeNamedPipe | 0o600})
		}
	case n < 99:
		m.writeMapped(byte('a' + m.random.IntN(26)))
	default:
		m.flood()
	}
}

func (m *model) rename(from, to string) {
	if strings.HasPrefix(to+"/", from+"/") || strings.HasPrefix(from, to+"/") {
		return
	}
	m.remove(to)
	m.must(os.Rename(m.path(from), m.path(to)))
	for name, f := range maps.Clone(m.now) {
		if rest, ok := strings.CutPrefix(name, from); ok && (rest == "" || rest[0] == '/') {
			delete(m.now, name)
			m.now[to+rest] = f
		}
	}
}

// editInPlace keeps the inode, the size and the modification time.
func (m *model) editInPlace(name string) {
	if f := m.now[name]; f.mode.IsRegular() {
		before, err := os.Stat(m.path(name))
		m.must(err)
		f.data = m.text(len(f.data))
		m.must(os.WriteFile(m.path(name), []byte(f.data), 0))
		m.must(os.Chtimes(m.path(name), before.ModTime(), before.ModTime()))
		m.now[name] = f
	}
}

// writeMapped has a process in the guest write through a mapping that it keeps.
func (m *model) writeMapped(b byte) {
	if runtime.GOOS != "linux" {
		return
	}
	if m.mapper == nil {
		m.startMapper()
	}
	m.mapper(b)
	m.now["db"] = file{m.now["db"].mode, string(b)}
}

func (m *model) startMapper() {
	self, err := os.Executable()
	m.must(err)
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	ended := make(chan error)
	go func() {
		_, err := wire.Run(m.ctx, m.config.Guest, wire.Command{
			Argv: []string{self, mapperName, m.path("db")}, Dir: m.root, Stdin: stdin, Stdout: stdout,
		})
		_ = stdout.Close()
		ended <- err
	}()
	m.mapper = func(b byte) {
		_, err := input.Write([]byte{b})
		m.must(err)
		_, err = io.ReadFull(output, make([]byte, 1))
		m.must(err)
	}
	m.unmap = func() {
		m.must(input.Close())
		m.must(<-ended)
		m.mapper, m.unmap = nil, func() {}
	}
}

func (m *model) watchOnHost() {
	watcher := scan.NewWatcher(m.root)
	m.must(fs.WalkDir(os.DirFS(m.root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			watcher.Watch(strings.TrimPrefix(name, "."))
		}
		return err
	}))
	m.Fresh(nil)
	m.Watch(m.ctx, watcher)
}

// flood overflows the kernel's queue of events, so that later ones are lost.
func (m *model) flood() {
	var limit int
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	_, _ = fmt.Sscan(string(text), &limit)
	for range min(limit, 1<<17)/2 + 1 {
		// Two names in turn, as equal events in a row are merged.
		m.must(os.Chmod(m.path("flood"), m.now["flood"].mode))
		m.must(os.Chmod(m.path("big"), m.now["big"].mode))
	}
}
