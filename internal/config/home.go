package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

// Home is where berth keeps its files. Neither path need exist yet.
type Home struct {
	// State is the real, absolute path of the state directory.
	State string
	// ConfigFile is config.toml, in a directory whose path is real and absolute.
	ConfigFile string
	// User is the user's home directory, where trees may get a folder. It is ""
	// with BERTH_HOME, which holds everything, and if there is no HOME.
	User string
}

// Locate finds the home: BERTH_HOME, else the XDG state and configuration
// directories. It creates nothing.
func Locate(env caller.Environ) (Home, error) {
	state, settings := env.Get("BERTH_HOME"), env.Get("BERTH_HOME")
	user := ""
	if state == "" {
		if filepath.IsAbs(env.Get("HOME")) {
			user = env.Get("HOME")
		}
		state, settings = xdg(env, "XDG_STATE_HOME", "~/.local/state"), xdg(env, "XDG_CONFIG_HOME", "~/.config")
	}
	for _, dir := range []*string{&state, &settings} {
		resolved, err := Resolve(env, *dir)
		if err != nil {
			return Home{}, fault.New(fault.Invalid, "there is no place for berth's files: %w", err).
				WithHint("set BERTH_HOME to a directory that you can write")
		}
		*dir = resolved
	}
	return Home{State: state, ConfigFile: filepath.Join(settings, "config.toml"), User: user}, nil
}

// xdg ignores a relative path, as the XDG specification demands.
func xdg(env caller.Environ, name, fallback string) string {
	if dir := env.Get(name); filepath.IsAbs(dir) {
		return dir + "/berth"
	}
	return fallback + "/berth"
}

func inHome(path string) bool { return path == "~" || strings.HasPrefix(path, "~/") }

// ExpandHome puts the home directory in the place of a leading ~.
func ExpandHome(env caller.Environ, path string) string {
	if inHome(path) {
		return env.Get("HOME") + path[1:]
	}
	return path
}

// Resolve returns the real, absolute form of a path, whose end need not exist.
// A leading ~ stands for the environment's HOME.
func Resolve(env caller.Environ, path string) (string, error) {
	if inHome(path) && !filepath.IsAbs(env.Get("HOME")) {
		return "", fault.New(fault.Invalid, "%s needs HOME, which is not set to an absolute path", path).
			WithHint("set HOME")
	}
	path = ExpandHome(env, path)
	if !filepath.IsAbs(path) {
		dir, err := filepath.Abs(".")
		if err != nil {
			return "", err
		}
		path = dir + "/" + path
	}
	// One name at a time and with no cleaning first, because ".." after a link
	// leads to the parent of its target.
	resolved := "/"
	for name := range strings.SplitSeq(path, "/") {
		next := filepath.Join(resolved, name)
		target, err := filepath.EvalSymlinks(next)
		if errors.Is(err, fs.ErrNotExist) && !isLink(next) {
			target = next
		} else if err != nil {
			return "", fault.New(fault.Invalid, "cannot resolve %s: %w", path, err).
				WithHint("check each directory and link on the way")
		}
		resolved = target
	}
	return resolved, nil
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}
