package config

import (
	"bytes"
	"errors"
	"io/fs"
	"sync/atomic"

	"github.com/berth/berth/internal/config/tomlfile"
)

// Watcher follows a configuration file, so that an edit needs no restart.
type Watcher struct {
	file string
	last atomic.Pointer[parsed]
}

type parsed struct {
	text   []byte
	config Config
}

// Watch returns a watcher of a file, which need not exist.
func Watch(file string) *Watcher { return &Watcher{file: file} }

// File is the path that is watched.
func (w *Watcher) File() string { return w.file }

// Current returns what the file says now; its slices are shared. It compares
// the text, because two edits can leave the same size and time, and parses only
// what has changed.
func (w *Watcher) Current() (Config, error) {
	f, err := tomlfile.Read(w.file)
	// A link that leads nowhere is an error: it would drop the operator's rules.
	if errors.Is(err, fs.ErrNotExist) && !isLink(w.file) {
		return Default(), nil
	} else if err != nil {
		return Config{}, err
	}
	if last := w.last.Load(); last != nil && bytes.Equal(last.text, f.Text) {
		return last.config, nil
	}
	c, err := parse(f)
	if err == nil {
		w.last.Store(&parsed{text: f.Text, config: c})
	}
	return c, err
}

// LastValid is [Watcher.Current] for work that a mistake in the file must not
// hold up, such as looking and stopping. While the file cannot be used, it
// returns what that last said, or else the defaults.
func (w *Watcher) LastValid() Config {
	if current, err := w.Current(); err == nil {
		return current
	}
	if last := w.last.Load(); last != nil {
		return last.config
	}
	return Default()
}
