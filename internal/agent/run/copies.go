package run

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/personal"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/workspace/live"
)

// copies is what a profile last put into a home. It is kept there, so it follows the home to
// any machine. The sandbox can change it, and so it decides nothing about a guard.
type copies struct {
	Home     string            `json:"home"`
	Versions map[string]string `json:"versions"`
}

// copyFiles writes the files that are new or have changed, and deletes the copies of those
// that the user no longer has.
func copyFiles(ctx context.Context, ws *live.Workspace, keys keyring, files map[string]*personal.File) error {
	home, list := ws.Home.Files, path.Join(".berth/copies", fmt.Sprintf("%x.json", keys.profile.Name))
	var before copies
	_ = json.Unmarshal(readFile(ctx, home, list), &before) // without it, all are written
	names := slices.Sorted(maps.Keys(files))
	present, err := lstatAll(ctx, home, names)
	if err != nil {
		return err
	}
	after := copies{Home: ws.HomeDir(), Versions: map[string]string{}}
	var bulk, single []string
	for i, name := range names {
		file := files[name]
		if file.Setting != "" {
			if err := concealKeys(keys, file); err != nil {
				return err
			}
		}
		if !file.State {
			after.Versions[name] = file.Version
		}
		switch {
		case present[i].Exists && !file.Restore && before.Home == after.Home && before.Versions[name] == file.Version:
		case file.Link == "" && (file.Restore || file.Setting != ""):
			single = append(single, name) // another agent may be reading it, so it is replaced at once
		default:
			bulk = append(bulk, name)
		}
	}
	gone := slices.DeleteFunc(slices.Collect(maps.Keys(before.Versions)), func(name string) bool {
		return files[name] != nil
	})
	removeUnchanged(ctx, home, gone, list)
	if err := writeFiles(ctx, home, files, bulk, single); err != nil {
		return fault.New(fault.Invalid, "your settings for the agent cannot be copied, so it was not started: %w", err).
			WithHint("correct the file, or the profile's settings in config.toml")
	}
	if len(bulk)+len(single)+len(gone) == 0 {
		return nil
	}
	content, _ := json.Marshal(after) // strings always have a JSON form
	_, err = home.Write(ctx, list, 0o600, bytes.NewReader(content))
	return err
}

func concealKeys(keys keyring, file *personal.File) error {
	content, err := file.Content()
	if err == nil {
		content, _, err = keys.conceal(file.Setting, content)
	}
	file.Version = fmt.Sprintf("%x", sha256.Sum256(content))
	file.Content = func() ([]byte, error) { return content, nil }
	return err
}

func lstatAll(ctx context.Context, home wire.Files, names []string) (all []wire.FileInfo, err error) {
	for some := range slices.Chunk(names, 1000) {
		found, err := home.Lstat(ctx, some...)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// removeUnchanged spares a copy that was changed after the list was written. What cannot be
// removed stays, and does no harm.
func removeUnchanged(ctx context.Context, home wire.Files, names []string, list string) {
	if len(names) == 0 {
		return
	}
	found, _ := lstatAll(ctx, home, append(names, list))
	for _, file := range found[:max(0, len(found)-1)] {
		if file.Exists && !file.ModTime.After(found[len(found)-1].ModTime) {
			_ = home.Remove(ctx, file.Name)
		}
	}
}

func writeFiles(ctx context.Context, home wire.Files, files map[string]*personal.File, bulk, single []string) error {
	if len(bulk) > 0 {
		archive, w := io.Pipe()
		go func() { w.CloseWithError(pack(w, files, bulk)) }()
		err := home.Untar(ctx, ".", archive)
		_ = archive.Close()
		if err != nil {
			return err
		}
	}
	for _, name := range single {
		content, err := files[name].Content()
		if err == nil {
			_, err = home.Write(ctx, name, files[name].Mode, bytes.NewReader(content))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func pack(w io.Writer, files map[string]*personal.File, names []string) (err error) {
	archive := tar.NewWriter(w)
	// The sandbox's clock may be behind, and a copy must not look newer than the list.
	earlier := time.Now().Add(-time.Hour)
	for _, name := range names {
		file := files[name]
		header := &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: file.Link, ModTime: earlier}
		var content []byte
		if file.Link == "" {
			content, err = file.Content()
			header.Typeflag, header.Mode, header.Size = tar.TypeReg, int64(file.Mode), int64(len(content))
		}
		if err == nil {
			err = archive.WriteHeader(header)
		}
		if err == nil {
			_, err = archive.Write(content)
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
