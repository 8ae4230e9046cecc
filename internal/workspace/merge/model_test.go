package merge_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

// model knows which files each workspace has written. Each is written once, under
// a name of its own, so work is lost exactly when one of them is in neither place.
type model struct {
	*world
	random  *rand.Rand
	spaces  map[string]*berth.Workspace
	written map[string][]string
	// users are the commits that the user has made on main, which may well be broken.
	users   map[string]bool
	mine    []string
	serial  int
	history []string
}

// TestModel plays BERTH_TEST_SEEDS random histories, two by default.
func TestModel(t *testing.T) {
	seeds, _ := strconv.Atoi(os.Getenv("BERTH_TEST_SEEDS"))
	for seed := range cmp.Or(seeds, 2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{
				world: start(t, notBoth), random: rand.New(rand.NewPCG(19, uint64(seed))),
				spaces: map[string]*berth.Workspace{}, written: map[string][]string{},
			}
			m.users = map[string]bool{m.git("rev-parse", "main"): true}
			defer func() { t.Log(strings.Join(m.history, "\n")) }()
			for _, name := range []string{"p", "q", "r"} {
				m.spaces[name] = m.New(m.repo, name)
				m.edit(name)
			}
			for range 14 {
				m.act()
				m.checkTarget()
			}
			m.checkWork()
			m.noScratch(len(m.spaces))
		})
	}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (m *model) log(format string, args ...any) {
	m.history = append(m.history, fmt.Sprintf(format, args...))
}

func (m *model) newFile() string {
	m.serial++
	return fmt.Sprint("file", m.serial)
}

func (m *model) act() {
	names := slices.Sorted(maps.Keys(m.spaces))
	m.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	switch name := names[0]; m.random.IntN(14) {
	case 0, 1, 2, 3:
		m.edit(name)
	case 4:
		m.userCommits()
	case 5, 6:
		m.sync(name)
	case 7:
		_, err := m.spaces[name].Unmerge(m.Ctx, api.UnmergeRequest{})
		m.log("unmerge %s: %v", name, err)
		m.allow(err, fault.NotFound, fault.Mismatched, fault.NotReady)
	case 8:
		name = "w" + m.newFile()
		m.spaces[name] = m.New(m.repo, name)
		m.edit(name)
	default:
		m.mergeSome(names[:1+m.random.IntN(len(names))])
	}
}

func (m *model) allow(err error, codes ...fault.Code) {
	m.t.Helper()
	if err != nil && !slices.Contains(codes, fault.From(err).Code) {
		m.t.Fatalf("%s: %v", fault.From(err).Code, err)
	}
}

func (m *model) edit(name string) {
	file := m.newFile()
	script := fmt.Sprintf("echo %s > %[1]s; %s; %s", file,
		pick(m.random, ":", "touch x", "touch y", "touch bug", "rm -f bug x y", "echo "+file+" > a"),
		pick(m.random, ":", "git add -A", "git add -A; git commit -qm "+file))
	m.log("in %s: %s", name, script)
	m.Sh(m.spaces[name], script)
	m.written[name] = append(m.written[name], file)
}

func (m *model) userCommits() {
	file := m.newFile()
	other := pick(m.random, file, file, "x", "a")
	m.log("the user commits %s and %s", file, other)
	gittest.Commit(m.t, m.repo, file, map[string]string{other: "", file: file + "\n"})
	m.users[m.git("rev-parse", "main")], m.mine = true, append(m.mine, file)
}

func (m *model) sync(name string) {
	_, err := m.spaces[name].Sync(m.Ctx, api.SyncRequest{Merge: m.random.IntN(3) == 0})
	m.log("sync %s: %v", name, err)
	m.allow(err, fault.MergeConflict)
}

func (m *model) mergeSome(names []string) {
	req := api.MergeQueueRequest{Dir: m.repo, Names: names}
	req.Squash = m.random.IntN(4) == 0
	interrupt := m.random.IntN(4) == 0
	m.during = func() {
		if interrupt {
			interrupt = false
			m.userCommits()
		}
	}
	queue, err := m.MergeQueue(m.Ctx, req)
	m.during = nil
	berthtest.Must(m.t, err)
	landed := strings.Fields(m.git("ls-tree", "--name-only", "main"))
	for _, r := range queue.Results {
		m.log("merge %s, squash %t: %v", r.Name, req.Squash, r.Error)
		if !r.Merged {
			m.allow(r.Error, fault.NotReady, fault.MergeConflict)
			continue
		}
		for _, file := range m.written[r.Name] {
			if !slices.Contains(landed, file) {
				m.t.Fatalf("%s was merged without %s", r.Name, file)
			}
		}
	}
}

// checkTarget looks at every commit that main has stood on, with a judge of its own.
func (m *model) checkTarget() {
	for commit := range strings.FieldsSeq(m.git("reflog", "--format=%H", "main")) {
		if _, seen := m.users[commit]; seen {
			continue
		}
		m.users[commit] = false
		files := strings.Fields(m.git("ls-tree", "--name-only", commit))
		if slices.Contains(files, "bug") || slices.Contains(files, "x") && slices.Contains(files, "y") {
			m.t.Fatalf("berth moved main to %s, which has %v", commit, files)
		}
	}
}

func (m *model) checkWork() {
	equal(m.t, "the checkout", m.git("status", "--porcelain"), "")
	for _, file := range m.mine {
		equal(m.t, "the user's "+file, gittest.Read(m.t, m.repo, file), file+"\n")
	}
	for name, files := range m.written {
		list := strings.Join(files, " ")
		equal(m.t, "the work of "+name, m.Sh(m.spaces[name], "cat "+list+" | xargs"), list)
	}
	m.git("fsck", "--no-dangling")
}
