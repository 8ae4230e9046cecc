package tools_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestReadShowsEveryKindOfFileWithinBounds(t *testing.T) {
	t.Parallel()
	var picture bytes.Buffer
	_ = png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2)))
	b := open(t, files{
		"a": "\xef\xbb\xbfone\r\ntwo\r\nthree", "empty": "", "long": strings.Repeat("x\n", 2500),
		"wide": strings.Repeat("y", 600_000) + "\nend\n",
		"fat":  strings.Repeat(strings.Repeat("z", 1000)+"\n", 500), "old": "caf\xe9\n", "p.png": picture.String(),
		"z.gz": "\x1f\x8b\x08\x00\x00", "d/f": "",
	}, "")
	b.ok("Read", args{"file_path": "a"}, "     1\tone\n     2\ttwo\n     3\tthree\n", "CRLF", "!offset")
	b.ok("Read", args{"file_path": b.path("a"), "offset": "2", "limit": 1}, "     2\ttwo\n", "offset=3", "!three")
	b.ok("Read", args{"file_path": "a", "offset": 9}, "only 3 lines")
	b.ok("Read", args{"file_path": "empty"}, "is empty")
	b.ok("Read", args{"file_path": "long"}, "offset=2001")
	b.ok("Read", args{"file_path": "wide"}, "[598000 more bytes]\n     2\tend")
	b.ok("Read", args{"file_path": "fat"}, "offset=51")
	b.ok("Read", args{"file_path": "old"}, "caf\uFFFD", "not UTF-8")
	b.ok("Read", args{"file_path": "z.gz"}, "application/x-gzip, 5 bytes")
	if got := b.call("Read", args{"file_path": "p.png"}).Images; len(got) != 1 || got[0].MediaType != "image/png" ||
		!bytes.Equal(got[0].Data, picture.Bytes()) {
		t.Errorf("images: %v", got)
	}
	b.check(syscall.Mkfifo(b.path("pipe"), 0o644))
	b.fails(fault.Invalid, "Read", args{"file_path": "pipe"}, "not a regular file")
	b.fails(fault.Invalid, "Read", args{"file_path": "d"}, "directory")
	b.fails(fault.NotFound, "Read", args{"file_path": "d/none/x"})
}

func TestAChangeNeedsAReadThatStillHolds(t *testing.T) {
	t.Parallel()
	b := open(t, files{"a": "one\n"}, "").with(berth.SessionOptions{ID: "kept"})
	b.fails(fault.StaleRead, "Edit", edit("a", "one", "two"), "not been read")
	b.fails(fault.StaleRead, "Write", args{"file_path": "a", "content": "x"})
	b.fails(fault.StaleRead, "ApplyPatch", patch("*** Delete File: a"))
	evidence := *b.call("Read", args{"file_path": "a"}).Evidence
	b.ok("Bash", args{"command": "cp a b && mv b a"})
	b.check(b.session.Recheck(b.ctx, evidence))
	b.ok("Edit", edit("a", "one", "two"), "     1\ttwo")
	if err := b.session.Recheck(b.ctx, evidence); !fault.Is(err, fault.StaleRead) {
		t.Errorf("old evidence: %v", err)
	}
	b.with(berth.SessionOptions{}).fails(fault.StaleRead, "Edit", edit("a", "two", "x"))

	b.check(b.ws.Stop(b.ctx))
	b = b.with(berth.SessionOptions{ID: "kept"})
	b.ok("Edit", edit("a", "two", "six"))
	b.ok("Bash", args{"command": "echo ten > b; touch -r a b; mv b a"})
	b.fails(fault.StaleRead, "Edit", edit("a", "ten", "x"), "changed since")
	b.holds(files{"a": "ten\n"})
}

func TestWritesKeepModesLinksAndEncodings(t *testing.T) {
	t.Parallel()
	b := open(t, files{
		"run.sh": "a\n", "real": "a\n", "store": "a\n", "dos": "\xef\xbb\xbfa\r\nb\r\n", "old": "caf\xe9 a\n",
	}, "")
	b.ok("Bash", args{"command": `chmod 750 run.sh; ln -s real link; ln -s "$PWD/real" abs; ln store hard`})
	b.read("run.sh", "link", "hard", "dos", "old")
	b.ok("Write", args{"file_path": "run.sh", "content": "b\n"}, "Replaced")
	b.ok("Edit", edit("link", "a", "b"))
	b.ok("Edit", edit("abs", "b", "c"))
	b.ok("Edit", edit("hard", "a", "b"), "hard links")
	b.ok("Edit", edit("dos", "a\nb", "a\nx\nb"), "CRLF")
	b.ok("Edit", edit("old", " a", ""))
	b.fails(fault.Unsupported, "Write", args{"file_path": "old", "content": "caf\uFFFD"}, "not UTF-8")
	b.ok("Write", args{"file_path": "new/dir/f", "content": ""}, "Created")
	b.holds(files{
		"real": "c\n", "store": "a\n", "hard": "b\n", "dos": "\xef\xbb\xbfa\r\nx\r\nb\r\n", "old": "caf\xe9\n",
		"new/dir/f": "",
	})
	b.ok("Bash", args{"command": "ls -l run.sh link; ls -A"}, "-rwxr-x---", "link -> real", "!.berth")
}

func TestParallelEditsOfOneFileAllSurvive(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": "0 1 2 3 4 5 6 7"}, "")
	b.read("f")
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			if result, err := b.session.Call(b.ctx,
				toolCall("Edit", edit("f", fmt.Sprint(i), string(rune('a'+i))))); err != nil || result.IsError {
				t.Error(result.Text, err)
			}
		})
	}
	group.Wait()
	b.holds(files{"f": "a b c d e f g h"})

	results, err := b.with(berth.SessionOptions{}).session.Batch(b.ctx, []api.ToolCall{
		toolCall("Read", args{"file_path": "f"}), toolCall("Edit", edit("f", "a", "x")),
		toolCall("Edit", edit("./f", "x b", "y")), toolCall("Bash", args{"command": "cat f"}),
	})
	b.check(err)
	b.has(results[3].Text, "y c d")
}

func TestAPatchAppliesWhollyOrNotAtAll(t *testing.T) {
	t.Parallel()
	b := open(t, files{"a": "1\n2\n", "b": "x\n", "c": "gone\n"}, "")
	b.check(os.Symlink("a", b.path("link")))
	b.read("a", "b", "c")
	const good = "*** Add File: n/new\n+hello\n*** Update File: a\n@@\n 1\n-2\n+3\n*** Delete File: c\n" +
		"*** Delete File: link\n"
	b.fails(fault.NotFound, "ApplyPatch", patch(good+"*** Update File: b\n@@\n-y\n+z"), "b: hunk 1",
		"nothing was changed")
	b.fails(fault.NotFound, "ApplyPatch", patch(good+"*** Update File: ./c\n@@\n+z"), "no such file")
	// This one fails only at its last rename, when the others are in place.
	b.fails(fault.Invalid, "ApplyPatch",
		patch(good+"*** Add File: q/r\n+z\n*** Add File: q\n+z\n*** Add File: last\n+z"), "nothing was changed")
	b.ok("Bash", args{"command": "git status --porcelain; ls -A"}, "?? link\n.git\na\nb\nc\nlink\n", "!last", "! M")

	b.ok("ApplyPatch", patch(good+"*** Update File: b\n*** Move to: m/b\n@@\n-x\n+z"), "moved to m/b")
	b.holds(files{"n/new": "hello\n", "a": "1\n3\n", "b": "-", "m/b": "z\n", "c": "-", "link": "-"})
	b.ok("Edit", edit("m/b", "z", "y"))
}

func TestPathsCannotLeaveTheWorkspace(t *testing.T) {
	t.Parallel()
	b := open(t, files{"src/a": "mine\n"}, "")
	b.check(os.Symlink(b.repo, b.path("out")))
	b.check(os.Symlink("../..", b.path("src/up")))
	b.check(os.Symlink("loop", b.path("loop")))
	for _, name := range []string{filepath.Join(b.repo, "src/a"), "out/src/a"} {
		b.fails(fault.PathEscape, "Write", args{"file_path": name, "content": "x"}, "your copy is "+b.path("src/a"))
	}
	for _, name := range []string{
		"../x", "src/up/x", "src/../../x", "~/x", "none/../out/src/a", b.root + "-other/x", "/",
	} {
		b.fails(fault.PathEscape, "Read", args{"file_path": name})
		b.fails(fault.PathEscape, "Grep", args{"pattern": "x", "path": name})
		b.fails(fault.PathEscape, "Glob", args{"pattern": name})
		b.fails(fault.PathEscape, "ApplyPatch", patch("*** Update File: src/a\n*** Move to: "+name))
	}
	b.fails(fault.Invalid, "Read", args{"file_path": "loop"})
	b.fails(fault.Denied, "Write", args{"file_path": ".git", "content": "x"})
	b.ok("Grep", args{"pattern": "mine"}, "src/a", "!out/")
	if got := gittest.Read(t, b.repo, "src/a"); got != "mine\n" {
		t.Errorf("the checkout holds %q", got)
	}
}

func TestSkillsAreFoundAndListed(t *testing.T) {
	t.Parallel()
	const deploy = "\xef\xbb\xbf---\r\nname: ship-it\r\ndescription: >\r\n  Release\r\n  the shop\r\nlicense: x\r\n" +
		"---\r\nSteps\r\n"
	b := open(t, files{
		".claude/skills/deploy/SKILL.md": deploy, ".skills/big/SKILL.md": strings.Repeat("x", 70_000),
	}, "")
	for _, name := range []string{"deploy", "ship-it"} {
		if got := b.ok("Skill", args{"name": name}); got != deploy {
			t.Errorf("%s: got %q", name, got)
		}
	}
	b.ok("Skill", args{"name": ""}, "deploy (.claude/skills/deploy/SKILL.md): Release the shop", "!license")
	b.fails(fault.NotFound, "Skill", args{"name": "other"}, "deploy")
	b.fails(fault.Limit, "Skill", args{"name": "big"})
	b.fails(fault.Invalid, "Skill", args{"name": "../deploy"})
}
