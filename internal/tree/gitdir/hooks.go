package gitdir

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

const (
	// HooksCopy has the user's hooks, and nothing else.
	HooksCopy = Scratch + "/hooks"
	// InsideConfig has the settings that only git inside a sandbox may obey.
	InsideConfig = Scratch + "/inside"
	// installedHooks lists the user's hooks that were put where git looks by default.
	installedHooks = Scratch + "/installed-hooks"
)

// Hook is a file of a hooks folder.
type Hook struct {
	Content    []byte
	Executable bool
	// Link, unless it is empty, makes the file a symbolic link to that path.
	Link string
}

// Hooks are the user's hooks, for a private directory.
type Hooks struct {
	// Files are by their names in the folder.
	Files map[string]Hook
	// Install also puts them where git looks by default.
	Install bool
	// Config is for [InsideConfig].
	Config []byte
}

// SetHooks replaces the user's hooks. Others that were installed inside stay.
func (d *Dir) SetHooks(h Hooks) error {
	var errs []error
	if info, err := d.root.Lstat(HooksCopy); err == nil && !info.IsDir() {
		errs = append(errs, d.root.Remove(HooksCopy))
	}
	_ = fs.WalkDir(d.root.FS(), HooksCopy, func(name string, entry fs.DirEntry, err error) error {
		if _, wanted := h.Files[strings.TrimPrefix(name, HooksCopy+"/")]; err == nil && !wanted && !entry.IsDir() {
			errs = append(errs, d.root.Remove(name))
		}
		return nil
	})
	errs = append(errs, d.writeHooks(HooksCopy, h.Files), d.write(InsideConfig, h.Config))
	if !h.Install {
		return errors.Join(errs...)
	}
	before, _ := read(d.root, installedHooks)
	for name := range strings.SplitSeq(string(before), "\x00") {
		if _, wanted := h.Files[name]; name != "" && !wanted {
			errs = append(errs, d.root.RemoveAll(path.Join("hooks", name)))
		}
	}
	list := strings.Join(slices.Collect(maps.Keys(h.Files)), "\x00")
	return errors.Join(append(errs, d.write(installedHooks, []byte(list)), d.writeHooks("hooks", h.Files))...)
}

func (d *Dir) writeHooks(dir string, files map[string]Hook) (err error) {
	for name, hook := range files {
		err = errors.Join(err, d.writeHook(path.Join(dir, name), hook))
	}
	return err
}

func (d *Dir) writeHook(name string, hook Hook) error {
	if hook.Link != "" {
		if target, _ := d.root.Readlink(name); target == hook.Link {
			return nil
		}
		return errors.Join(d.root.MkdirAll(path.Dir(name), 0o777), d.root.RemoveAll(name),
			d.root.Symlink(hook.Link, name))
	}
	if here, err := read(d.root, name); err != nil || !bytes.Equal(here, hook.Content) {
		if err := d.write(name, hook.Content); err != nil {
			return err
		}
	}
	if hook.Executable {
		return d.root.Chmod(name, 0o755)
	}
	return d.root.Chmod(name, 0o644)
}
