package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/config/tomlfile"
)

// SetFallback adds sandbox.fallback to a configuration file, which need not
// exist, and leaves all its other text as it is.
func SetFallback(path, level string) error {
	f, err := tomlfile.Read(path)
	if err != nil && (!errors.Is(err, fs.ErrNotExist) || isLink(path)) {
		return err
	}
	f.Name = path
	want, err := parse(f)
	if err != nil || want.Sandbox.Fallback == level {
		return err
	}
	want.Sandbox.Fallback = level
	line := fmt.Sprintf("fallback = %q\n", level)
	err = errors.New("berth cannot tell where the line belongs")
	for _, text := range withSandboxLine(string(f.Text), line) {
		got, invalid := parse(tomlfile.File{Name: path, Text: []byte(text)})
		if invalid == nil && reflect.DeepEqual(got, want) {
			err = replaceFile(path, text)
			break
		}
	}
	if err != nil {
		return fault.New(fault.Invalid, "%s was not changed: %w", path, err).
			WithHint("add this under [sandbox] yourself: %s", line)
	}
	return nil
}

// withSandboxLine returns the ways of adding a line to the sandbox table: under
// its heading, under a new one, and as a dotted key.
func withSandboxLine(text, line string) []string {
	heading := regexp.MustCompile(`(?m)^[ \t]*\[[ \t]*sandbox[ \t]*\].*\n?`).FindStringIndex(text)
	switch {
	case text == "":
		return []string{"[sandbox]\n" + line}
	case heading == nil:
		return []string{text + "\n[sandbox]\n" + line, "sandbox." + line + text}
	}
	above, below := text[:heading[1]], text[heading[1]:]
	return []string{above + line + below, above + "\n" + line + below}
}

// replaceFile writes a file atomically, through a link and with the mode it had.
func replaceFile(path, text string) error {
	path, err := Resolve(nil, path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, []byte(text), atomicfile.Options{Perm: 0o600, KeepPerm: true, Sync: true})
}
