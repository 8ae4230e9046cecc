package carry

import (
	"bytes"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/config/managers"
)

const (
	// MaxRelocated is the size of the largest file that is searched for paths.
	MaxRelocated = 4 << 20
	// maxShebang is the longest first line that every kernel reads whole.
	maxShebang = 127
)

// relocation moves the paths inside one dependency directory.
type relocation struct {
	dir  string
	venv bool
	// from are the names that the source goes by there.
	from []string
	to   string
	// home is that of the sandbox that the copy is for.
	home string
}

func (c *copier) relocationOf(dir string) *relocation {
	r := &relocation{dir: dir, from: []string{c.from}, to: c.to, home: c.home}
	_, err := os.Lstat(filepath.Join(c.from, dir, venvMarker))
	r.venv = err == nil
	// A virtualenv knows the checkout by the name it had when it was made:
	// through a link, perhaps, or before a move.
	script := readBeneath(c.from, path.Join(dir, "bin/activate"))
	assignment := regexp.MustCompile(`(?m)VIRTUAL_ENV=["']?(/[^"'\n]+)/` + regexp.QuoteMeta(dir) + `["']?$`)
	made := assignment.FindSubmatch(script)
	if made != nil && string(made[1]) != c.from {
		r.from = append(r.from, string(made[1]))
	}
	return r
}

// readBeneath returns nothing for a file that is missing, special, outside the
// root or very large.
func readBeneath(root, name string) []byte {
	const largest = 64 << 20
	dir, err := os.OpenRoot(root)
	if err != nil {
		return nil
	}
	defer dir.Close()
	text, _, err := confined.ReadFile(dir, name, largest)
	if err != nil {
		return nil
	}
	return text
}

// mayEmbed reports whether installers write the project's path into a file.
func (r *relocation) mayEmbed(name string) bool {
	if r == nil {
		return false
	}
	dir, base := path.Dir(name), path.Base(name)
	if r.venv {
		return dir == r.dir || dir == r.dir+"/bin" || path.Base(dir) == "site-packages" || base == "direct_url.json"
	}
	// pnpm writes scripts where npm makes links, and state beside the packages.
	return dir == r.dir || path.Base(dir) == ".bin"
}

func (r *relocation) isInterpreter(name string) bool {
	return r != nil && r.venv && path.Dir(name) == r.dir+"/bin"
}

// read returns a file's content as the destination should have it.
func (r *relocation) read(file io.ReaderAt, size int64) (moved []byte, changed bool, err error) {
	text, err := io.ReadAll(io.NewSectionReader(file, 0, size))
	moved = text
	for _, from := range r.from {
		if !bytes.Equal(moved, text) && strings.Contains(r.to, from) {
			continue // it would be found again in what has just been written
		}
		moved = Relocate(moved, from, r.to)
	}
	if !r.venv && r.home != "" {
		moved = managers.MovePNPMStore(moved, r.home)
	}
	return moved, !bytes.Equal(moved, text), err
}

// Relocate replaces a directory's path in a text, also in file URLs, and keeps a
// script's first line runnable. It leaves binary content alone.
func Relocate(text []byte, from, to string) []byte {
	if bytes.IndexByte(text, 0) >= 0 {
		return text
	}
	asURL := func(dir string) string { return (&url.URL{Scheme: "file", Path: dir}).String() }
	moved := replacePath(replacePath(text, asURL(from), asURL(to)), from, to)
	line, rest, _ := bytes.Cut(moved, []byte("\n"))
	inside, ours := bytes.CutPrefix(line, []byte("#!"+to+"/"))
	if !ours || !bytes.Contains(inside, []byte("python")) ||
		len(line) <= maxShebang && !strings.ContainsFunc(to, unicode.IsSpace) {
		return moved
	}
	// sh runs the second line, and Python reads it and the third as a string.
	quoted := "'" + strings.ReplaceAll(to, "'", `'"'"'`) + "'/" + string(inside)
	return append([]byte("#!/bin/sh\n'''exec' "+quoted+" \"$0\" \"$@\"\n' '''\n"), rest...)
}

// replacePath replaces from where it is a whole path or the start of one, so
// that /src/app is not found in /src/app-old or in /opt/src/app.
func replacePath(text []byte, from, to string) []byte {
	inName := func(b byte) bool {
		return b >= 0x80 || unicode.IsLetter(rune(b)) || unicode.IsDigit(rune(b)) || strings.IndexByte("-_.+@~", b) >= 0
	}
	var moved []byte
	done := 0
	for at := 0; ; {
		found := bytes.Index(text[at:], []byte(from))
		if found < 0 {
			break
		}
		start := at + found
		at = start + len(from)
		if (start == 0 || !inName(text[start-1])) && (at == len(text) || !inName(text[at])) {
			moved, done = append(append(moved, text[done:start]...), to...), at
		}
	}
	if done == 0 {
		return text
	}
	return append(moved, text[done:]...)
}

// retarget returns the target that a link's copy should have, and whether that
// lies inside the tree. No copy leads back into the source.
func (c *copier) retarget(name, target string) (moved string, inside bool) {
	if !path.IsAbs(target) {
		if filepath.IsLocal(path.Join(path.Dir(name), target)) {
			return target, true
		}
		target = path.Join(c.from, path.Dir(name), target)
	}
	within := target
	if !subpath.Within(c.from, within) {
		// npm link leads back by way of another link.
		within, _ = filepath.EvalSymlinks(target)
		if !subpath.Within(c.from, within) {
			return target, false
		}
	}
	moved, err := filepath.Rel(path.Join(c.from, path.Dir(name)), within)
	return moved, err == nil
}
