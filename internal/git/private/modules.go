package private

import (
	"cmp"
	"context"
	"io"
)

// modulesDir holds the git directories of the submodules that were cloned inside
// the sandbox. The host has no repository for those, so they are saved whole, as
// an archive that it never unpacks, under a pin of the same name.
const modulesDir = "modules"

func (u *transfer) saveModules(ctx context.Context) error {
	files := u.config.Guest.Files(u.Private)
	found, err := files.Lstat(ctx, modulesDir)
	if err != nil || !found[0].Mode.IsDir() {
		return err
	}
	archive, err := files.Tar(ctx, modulesDir)
	if err != nil {
		return err
	}
	defer archive.Close()
	limited := &boundedReader{from: archive, most: u.bounds().packBytes, what: "the submodules that were cloned inside"}
	blob, err := u.git().WithStdin(limited).Line(ctx, "hash-object", "-w", "--stdin")
	if err := cmp.Or(limited.failure, err); err != nil {
		return err
	}
	return u.Store().Pin(ctx, modulesDir, blob)
}

func (u *transfer) reviveModules(ctx context.Context) error {
	blob, err := u.Store().Pinned(modulesDir)
	if err != nil || blob == "" {
		return err
	}
	err = pipe(
		func(archive io.Writer) error { return u.git().Stream(ctx, archive, "cat-file", "blob", blob) },
		func(archive io.Reader) error { return u.config.Guest.Files(u.Private).Untar(ctx, modulesDir, archive) },
	)
	if err != nil {
		return err
	}
	return u.Store().Pin(ctx, modulesDir, "")
}
