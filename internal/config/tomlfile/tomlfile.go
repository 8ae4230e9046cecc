// Package tomlfile decodes the TOML files that people write, strictly, with
// errors that name the file, the line and the way to put it right.
package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"syscall"

	"github.com/pelletier/go-toml/v2"

	"github.com/berth/berth/fault"
)

const (
	// MaxSize is the size of the largest file that is read.
	MaxSize = 1 << 20
	// maxKeys bounds the decoder's search for repeated keys, which is quadratic.
	maxKeys = 10000
)

// File is the text of a TOML file, with the name that errors call it by.
type File struct {
	Name string
	Text []byte
}

// Read reads a regular file. The error for a missing one matches
// [os.ErrNotExist].
func Read(path string) (File, error) {
	text, err := readRegular(path)
	if err != nil {
		return File{}, fault.New(fault.Invalid, "cannot read %s: %w", path, err).
			WithHint("make it a file that you can read")
	}
	f := File{Name: path, Text: text}
	return f, f.checkSize()
}

func readRegular(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // opening a FIFO would block
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer f.Close()
	if stat, err := f.Stat(); err != nil {
		return nil, err
	} else if !stat.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}

func (f File) checkSize() error {
	if len(f.Text) > MaxSize {
		return fault.New(fault.Invalid, "%s is larger than the limit of %s", f.Name, Size(MaxSize)).
			WithHint("shorten it")
	}
	return nil
}

// clean is the text without a byte order mark, and with plain line ends also
// inside multi-line strings, which are often shell scripts.
func (f File) clean() []byte {
	return bytes.ReplaceAll(bytes.TrimPrefix(f.Text, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
}

// Decode fills the struct that into points to, whose fields have toml tags.
// Fields that the file does not set keep their values. An unknown key or a
// value of the wrong type is invalid.
func (f File) Decode(into any) error {
	if err := f.checkSize(); err != nil {
		return err
	}
	if f.keys() > maxKeys {
		return fault.New(fault.Invalid, "%s has more than the limit of %d keys", f.Name, maxKeys).WithHint("shorten it")
	}
	var document map[string]any
	err := toml.Unmarshal(f.clean(), &document)
	if err == nil {
		if err := f.check(nil, document, reflect.TypeOf(into)); err != nil {
			return err
		}
		err = toml.Unmarshal(f.clean(), into)
	}
	if err == nil {
		return nil
	}
	line := 0
	if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ = at.Position()
	}
	return f.invalidAt(line, err.Error()).WithHint("write it as TOML in UTF-8, with text in quotes and each key once")
}

// Invalid returns an error about a key, placed at its line. The key is dotted
// and counts the entries of a list from zero, as in "setup.1.run". One that the
// file does not set is placed at the nearest table that it does.
func (f File) Invalid(key, format string, args ...any) *fault.Error {
	return f.invalidAt(f.line(key), fmt.Sprintf(format, args...))
}

func (f File) invalidAt(line int, message string) *fault.Error {
	if line == 0 {
		return fault.New(fault.Invalid, "%s: %s", f.Name, message)
	}
	return fault.New(fault.Invalid, "%s:%d: %s", f.Name, line, message)
}
