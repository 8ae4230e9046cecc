package git

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// maxLoose is how many objects enter the repository as loose ones, which git's
// own maintenance then treats like the user's. More come as a pack.
const maxLoose = 2000

// Publish copies objects from the store into the repository, with all that they
// reach. It comes before a ref or an index of the repository's names them. Have
// are objects that the repository is known to hold in full; they save time.
func (s Store) Publish(ctx context.Context, objects []string, have ...string) error {
	if s.repo.Store == "" {
		return nil
	}
	lock, err := lockDir(ctx, s.repo.Store)
	if err != nil {
		return err
	}
	defer lock.release()
	stored, err := s.contents()
	if err != nil {
		return err
	}
	objects = slices.DeleteFunc(slices.Clone(objects), func(id string) bool { return id == "" || !stored.has(id) })
	if len(objects) == 0 {
		return nil
	}
	ids, err := s.reachable(ctx, slices.Concat(objects, s.withoutBase(), Without(have...)))
	if err != nil {
		return err
	}
	return s.copyToRepo(ctx, slices.DeleteFunc(ids, func(id string) bool { return !stored.has(id) }))
}

// copyToRepo gives the repository those of the objects that only the store has.
func (s Store) copyToRepo(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	pack := []string{"pack-objects", "-q", "--local", "--delta-base-offset", "--stdout"}
	return s.repo.Shared().Offline().WithLines(ids...).pipe(ctx, pack, func(stream io.Reader) error {
		in := bufio.NewReader(stream)
		header, err := in.Peek(12)
		if err != nil {
			return errors.Join(io.ErrUnexpectedEOF, err)
		}
		git := s.repo.Plain().Shared().Offline().WithStdin(in)
		switch count := binary.BigEndian.Uint32(header[8:]); {
		case count == 0:
			return nil
		case count <= maxLoose:
			return git.Run(ctx, "unpack-objects", "-q")
		}
		return git.Run(ctx, "index-pack", "--stdin")
	})
}
