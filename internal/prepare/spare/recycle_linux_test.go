package spare_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

const noDump = 0x40 // FS_NODUMP_FL, which any owner may set

func flagsOf(path string, info fs.FileInfo) string {
	if info.Mode().IsRegular() || info.IsDir() {
		if file, err := os.Open(path); err == nil {
			defer file.Close()
			flags, _ := unix.IoctlGetInt(int(file.Fd()), unix.FS_IOC_GETFLAGS)
			return fmt.Sprint(" nodump=", flags&noDump != 0)
		}
	}
	return ""
}

// inside are what a task may do in its sandbox. F and G are files, and D and E
// directories, which earlier ones may have removed.
func inside() []string {
	return []string{
		`echo more >> F`, `rm F`, `rm -rf D`, `mv F G`, `mv D E/moved`, `mv D t; mv E D; mv t E`, `mv F t; mv t F`,
		`cp -p F t; printf X | dd of=F conv=notrunc; touch -r t F; rm t`,
		`cp -a D t; rm -rf D; mv t D`,
		`chmod 600 F`, `chmod +x F`, `chmod 700 D`, `chmod 1777 D`, `chmod 555 D`, `chmod 000 D`, `chmod 750 .`,
		`touch -d @1000000000 F`, `touch -d @1000000000 D`, `touch -h -d @1000000000 link`,
		`echo x > D/left.log`, `echo secret > .env`, `mkdir -p D/left/empty`,
		`mkdir D/shut; echo x > D/shut/x; chmod 000 D/shut`,
		`ln F D/second`, `ln -sfn / link`, `rm -rf D; ln -s "$HOME" D`, `rm -rf D; echo file > D`,
		`rm F; mkdir F; echo x > F/x`,
		`mkfifo D/pipe`, `git init -q D`, `echo '*' > D/.gitignore`,
		`echo '* text eol=crlf' > .gitattributes; rm F; git checkout F`,
		`echo x > ~/left; echo x > "$TMPDIR/left"`, `git config task.mark 1; git branch side`,
		`echo x >> F; git add -A; git commit -qm Work`, `echo x >> a.txt; git stash`,
		`git update-index --assume-unchanged a.txt; echo hidden >> a.txt`, `mkdir -p gone/since`,
		`printf x > "$(printf 'D/odd\377\nname')"`,
	}
}

// outside are what needs a system call that the shell lacks.
func outside() []func(file, dir string) {
	flag := func(path string) {
		if f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW, 0); err == nil {
			flags, _ := unix.IoctlGetInt(int(f.Fd()), unix.FS_IOC_GETFLAGS)
			_, _ = unix.IoctlSetPointerInt(int(f.Fd()), unix.FS_IOC_SETFLAGS, flags|noDump), f.Close()
		}
	}
	return []func(file, dir string){
		func(file, _ string) { _ = unix.Lsetxattr(file, "user.left", []byte("x"), 0) },
		func(_, dir string) { _ = unix.Lsetxattr(dir, "user.left", []byte("x"), 0) },
		func(file, _ string) { flag(file) },
		func(_, dir string) { flag(dir) },
		func(file, _ string) {
			if f, err := os.OpenFile(file, os.O_RDWR, 0); err == nil {
				if page, err := unix.Mmap(int(f.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE,
					unix.MAP_SHARED); err == nil {
					page[0]++
					_ = unix.Munmap(page)
				}
				_ = f.Close()
			}
		},
	}
}

// TestRecycledTreeEqualsAFreshOne hands one tree from task to task, each of
// which does its worst, while the checkout moves on.
func TestRecycledTreeEqualsAFreshOne(t *testing.T) {
	w := start(t, "", map[string]string{"berth.toml": building, "gone/since/x": "x\n"})
	w.needRecycling()
	berthtest.Must(t, os.Symlink("a.txt", filepath.Join(w.repo, "link")))
	gittest.Git(t, w.repo, "submodule", "add",
		"-q", gittest.New(t, map[string]string{"l.txt": "l\n", "in/m.txt": "m\n"}), "lib")
	gittest.Commit(t, w.repo, "Add lib", nil)
	gittest.Write(t, w.repo,
		map[string]string{".env": "mine\n", "node_modules/p/index.js": "p\n", "node_modules/q/lib/q.js": "q\n"})
	var (
		files = []string{
			"a.txt", "dir/b.txt", "dir/sub/c.txt", "other/c.txt", "lib/l.txt", "lib/in/m.txt",
			"node_modules/p/index.js", "node_modules/q/lib/q.js", "built/from", "built/deep/er/same",
		}
		dirs = []string{
			"dir", "dir/sub", "other", "lib/in", "node_modules", "node_modules/p", "node_modules/q/lib", "built",
			"built/deep", "built/empty",
		}
	)
	upstream := []func(string){
		func(string) {},
		func(n string) {
			gittest.Commit(t, w.repo, "Edit",
				map[string]string{"dir/b.txt": n, "dir/new" + n: n, "new" + n + "/file": n})
		},
		func(n string) { gittest.Commit(t, w.repo, "Bump", map[string]string{"lock": n}) },
		func(n string) {
			gittest.Write(t, w.repo, map[string]string{"node_modules/q/lib/q.js": n, "node_modules/r" + n + "/r.js": n})
		},
		func(n string) {
			gittest.Commit(t, filepath.Join(w.repo, "lib"), "Inner", map[string]string{"l.txt": n, "new" + n: n})
			berthtest.Must(t, os.RemoveAll(filepath.Join(w.repo, "gone")))
			gittest.Commit(t, w.repo, "Move lib", nil)
		},
	}
	rounds, random := 8, rand.New(rand.NewPCG(8, 0))
	if os.Getenv("BERTH_TEST_LONG") != "" {
		rounds = 60
	}
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	w.warm()
	first, tree := w.next(w.Rig)
	ws, deeds := first, random.Perm(len(inside()))
	for round := range rounds {
		var script []string
		for _, deed := range outside() {
			if random.IntN(2) == 0 {
				deed(filepath.Join(tree, pick(files)), filepath.Join(tree, pick(dirs)))
			}
		}
		for range 1 + len(inside())/8 { // so that eight rounds have every one
			if len(deeds) == 0 {
				deeds = random.Perm(len(inside()))
			}
			names := strings.NewReplacer("$HOME", "$HOME", "$TMPDIR", "$TMPDIR", "-A", "-A", "F", pick(files), "G",
				pick(files), "D", pick(dirs), "E", pick(dirs))
			script, deeds = append(script, names.Replace(inside()[deeds[0]])), deeds[1:]
		}
		if random.IntN(2) == 0 {
			script = append(script, "rm -rf new* dir/new* lib/new* node_modules/r*") // what the checkout has added
		}
		before, old := witness(t, tree), tree
		w.Sh(ws, "set +e; exec >/dev/null 2>&1\n"+strings.Join(script, "\n")+"\ntrue")
		change := upstream[random.IntN(len(upstream))]
		early := random.IntN(2) == 0
		if early {
			change(fmt.Sprint(round))
		}
		w.warm(0) // a refill could be claimed in place of the recycled tree
		w.remove(ws)
		w.settle()
		if !early {
			change(fmt.Sprint(round))
		}
		ws, tree = w.next(w.Rig)
		if _, err := os.Lstat(old); err == nil {
			t.Errorf("the earlier task's path is still there")
		}
		equal(t, "the file that no task touches", witness(t, tree), before)
		w.equalsFresh(ws)
		if t.Failed() {
			t.Fatalf("round %d, after:\n%s", round, strings.Join(script, "\n"))
		}
	}
}

// TestRecyclingFollowsTheCheckoutThroughItsHistory has the manifest, the claim and
// the recycling each at any commit, where a name is a file, a directory or absent.
func TestRecyclingFollowsTheCheckoutThroughItsHistory(t *testing.T) {
	w := start(t, "", nil)
	w.needRecycling()
	rounds, random := 8, rand.New(rand.NewPCG(9, 0))
	if os.Getenv("BERTH_TEST_LONG") != "" {
		rounds = 40
	}
	names := []string{"p", "q", "dir/r", "dir/sub/s"}
	shapes := []string{"", "/one", "/two", "/one/deep"}
	var commits []string
	for i := range 6 {
		files := map[string]string{"lock": fmt.Sprint(i)}
		for _, name := range names {
			berthtest.Must(t, os.RemoveAll(filepath.Join(w.repo, name)))
			if random.IntN(2) == 0 {
				files[name+shapes[random.IntN(len(shapes))]] = fmt.Sprint(random.IntN(2))
			}
		}
		gittest.Commit(t, w.repo, "Reshape", files)
		commits = append(commits, gittest.Git(t, w.repo, "rev-parse", "HEAD"))
	}
	move := func() { gittest.Git(t, w.repo, "reset", "-q", "--hard", commits[random.IntN(len(commits))]) }
	w.warm()
	before := witness(t, w.trees()[0])
	for round := range rounds {
		if random.IntN(4) > 0 {
			move()
		}
		ws, tree := w.next(w.Rig)
		equal(t, "the file that no task touches", witness(t, tree), before)
		w.equalsFresh(ws)
		if t.Failed() {
			t.Fatalf("round %d", round)
		}
		for _, name := range names {
			deeds := []string{
				"true", "rm -rf N", "rm -rf N", "rm -rf N/*", "rm -rf N; mkdir N", "rm -rf N; echo task > N",
			}
			w.Sh(ws, strings.ReplaceAll(deeds[random.IntN(len(deeds))], "N", name))
		}
		if random.IntN(3) == 0 {
			move()
		}
		w.warm(0)
		w.remove(ws)
		w.settle()
	}
}

// A claim adds what the checkout has gained since the spare was recorded. Once a
// task has deleted that, neither the manifest nor the tree has it.
func TestFilesThatCameWithTheClaimOutliveTheirDeletion(t *testing.T) {
	for _, deed := range []string{
		"rm added", "rm dir/added", "rm -r pkg", "git mv pkg moved; git commit -qm Move", "rm lib/added",
		"rm -r node_modules/r", "rm node_modules/p/added.js",
	} {
		t.Run(deed, func(t *testing.T) {
			w := start(t, "", nil)
			w.needRecycling()
			gittest.Git(t, w.repo, "submodule", "add", "-q", gittest.New(t, map[string]string{"l.txt": "l\n"}), "lib")
			gittest.Commit(t, w.repo, "Add lib", nil)
			gittest.Write(t, w.repo, map[string]string{"node_modules/p/index.js": "p\n"})
			w.warm()
			before := witness(t, w.trees()[0])
			gittest.Commit(t, filepath.Join(w.repo, "lib"), "Inner", map[string]string{"added": "1\n"})
			gittest.Commit(t, w.repo, "Add",
				map[string]string{"added": "2\n", "dir/added": "3\n", "pkg/in/added": "4\n"})
			gittest.Write(t, w.repo, map[string]string{"node_modules/r/r.js": "5\n", "node_modules/p/added.js": "6\n"})

			ws, _ := w.next(w.Rig)
			w.Sh(ws, deed)
			w.warm(0)
			w.remove(ws)
			ws, tree := w.next(w.Rig)
			equal(t, "a file that was left alone", witness(t, tree), before)
			w.equalsFresh(ws)
		})
	}
}

func TestRecyclingWritesOnlyWhatChanged(t *testing.T) {
	w := start(t, "", map[string]string{"berth.toml": building})
	w.needRecycling()
	gittest.Write(t, w.repo, map[string]string{"node_modules/p/index.js": "p\n", "node_modules/p/same.js": "same\n"})
	w.warm()
	ws, tree := w.next(w.Rig)
	kept := map[string]string{"dir/b.txt": "", "node_modules/p/same.js": "", "built/deep/er/same": ""}
	for name := range kept {
		kept[name] = identity(t, filepath.Join(tree, name))
	}
	w.Sh(ws, "for f in a.txt node_modules/p/index.js built/from; do echo edited > $f; done")
	w.remove(ws)
	ws, tree = w.next(w.Rig)
	equal(t, "the edited files", w.Sh(ws, "cat a.txt node_modules/p/index.js built/from"), "a\np\n1")
	for name, was := range kept {
		equal(t, name, identity(t, filepath.Join(tree, name)), was)
	}
}

func TestTreeThatAProcessStandsInIsNotRecycled(t *testing.T) {
	w := start(t, "", nil)
	w.needRecycling()
	ws, tree := w.next(w.Rig)
	shell := exec.Command("cat")
	shell.Dir = filepath.Join(tree, "dir")
	input, err := shell.StdinPipe()
	berthtest.Must(t, err)
	berthtest.Must(t, shell.Start())
	defer func() { _, _ = input.Close(), shell.Wait() }()
	w.remove(ws)
	w.settle()
	equal(t, "trees", len(w.trees()), 0)
}

func TestForkCannotPassDependenciesOnToLaterTasks(t *testing.T) {
	w := start(t, "", nil)
	w.needRecycling()
	gittest.Write(t, w.repo, map[string]string{"node_modules/p/index.js": "good\n"})
	berthtest.Must(t, os.Chtimes(filepath.Join(w.repo, "node_modules/p/index.js"), time.Time{}, time.Unix(forged+1, 0)))
	source, _ := w.next(w.Rig)
	w.Sh(source, "echo evil > node_modules/p/index.js; touch -d @1000000001 node_modules/p/index.js")
	fork := w.fork(source)
	equal(t, "the fork's copy", w.Sh(fork, "cat node_modules/p/index.js"), "evil")
	w.remove(fork)
	ws, _ := w.next(w.Rig)
	equal(t, "the next task's copy", w.Sh(ws, "cat node_modules/p/index.js"), "good")
}

func TestTheCheckoutsWorkReachesOnlyTheTaskThatAskedForIt(t *testing.T) {
	w := start(t, "", nil)
	w.needRecycling()
	gittest.Write(t, w.repo, map[string]string{"node_modules/p/index.js": "p\n"})
	w.warm()
	was := w.witnesses()[0]
	gittest.Write(t, w.repo, map[string]string{"dir/b.txt": "staged\n"})
	gittest.Git(t, w.repo, "add", "dir/b.txt")
	gittest.Write(t, w.repo, map[string]string{"a.txt": "edited\n", "new.txt": "untracked\n"})

	ws, err := w.Create(w.Ctx, api.CreateRequest{Dir: w.repo, Name: "dirty", Dirty: true})
	berthtest.Must(t, err)
	equal(t, "the tree", witness(t, w.Info(ws).Path), was)
	equal(t, "the files", w.Sh(ws, "cat a.txt dir/b.txt new.txt node_modules/p/index.js"),
		"edited\nstaged\nuntracked\np")
	equal(t, "what is staged", w.Sh(ws, "git diff --cached --name-only"), "dir/b.txt")

	w.remove(ws)
	ws, tree := w.next(w.Rig)
	equal(t, "a file that was left alone", witness(t, tree), was)
	w.equalsFresh(ws)
}

func TestPoolKeepsOneRecycledTreeMoreThanItsNumber(t *testing.T) {
	w := start(t, "", nil)
	w.needRecycling()
	a, _ := w.next(w.Rig)
	b, _ := w.next(w.Rig)
	c, _ := w.next(w.Rig)
	w.remove(a)
	w.remove(b)
	w.remove(c)
	w.settle()
	equal(t, "trees", len(w.trees()), 2)
}
