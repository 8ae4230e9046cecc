package private

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/gitdir"
)

// repair rebuilds the damaged parts of the private directory from what the host
// last had of them. It is also how a guest with files of its own gets one.
func (s *sandboxSide) repair(ctx context.Context, damage gitdir.Damage) (gitdir.Look, error) {
	failed := gitdir.Look{Damage: damage}
	config, from, err := readSettings(ctx, s.Worktree)
	if err != nil {
		return failed, err
	}
	s.Sources = from
	var borrowed []string
	if !s.config.RemoteTree {
		borrowed = borrowedDirectories(s.Worktree)
		if s.pooled() && damage&gitdir.DamagedObjects != 0 {
			s.Lender = "" // so that what it had been sent is sent again
		}
	} else if damage&gitdir.DamagedObjects != 0 {
		if err := s.transfer.startSending(ctx); err != nil {
			return failed, err
		}
	}
	// A crash half-way must not leave a directory that looks whole but is not,
	// so the sync state remembers the damage until all of it is repaired.
	s.Repairing |= damage
	if err := s.save(); err != nil {
		return failed, err
	}
	parts := wire.GitParts{Damage: damage, Files: skeleton(config, borrowed)}
	if _, err := wire.GitRepair.Call(ctx, s.config.Guest, request(s.worktree, parts)); err != nil {
		return failed, err
	}
	s.Mirror, s.Hooks = mirrored{}, ""
	if s.server != nil {
		s.server.announced = false
	}
	if s.filters != nil {
		s.filters.announced = false
	}
	if s.remotes != nil {
		s.remotes.announced = false
	}
	if err := s.refreshMirror(ctx, gitdir.Look{}); err != nil {
		return failed, err
	}
	if err := s.repairState(ctx, damage); err != nil {
		return failed, err
	}
	if damage&gitdir.DamagedRefs != 0 {
		if err := s.addSavedRefs(ctx, liveRefsPin); err != nil {
			return failed, err
		}
	}
	looks, err := lookInside(ctx, s.config.Guest, s.worktree)
	if err != nil {
		return failed, err
	}
	if looks[0].Damage != 0 {
		return looks[0], fmt.Errorf("%s is damaged and could not be repaired", s.Private)
	}
	s.Repairing = 0
	if !s.config.RemoteTree || damage != gitdir.DamagedWhole {
		s.note(ctx, "the sandbox's git directory was damaged; "+
			"what was missing has been put back as of the last command")
	}
	return looks[0], nil
}

// repairState leaves alone whichever of HEAD and the index is sound, since it may
// be newer than what the host has.
func (s *sandboxSide) repairState(ctx context.Context, damage gitdir.Damage) error {
	const both = gitdir.DamagedHead | gitdir.DamagedIndex
	const reason = "berth: repaired"
	last := s.Inside.State
	var encoded []byte
	switch damage & both {
	case 0:
		return nil
	case both:
		return s.move(ctx, last, nil, true, reason)
	case gitdir.DamagedIndex:
		ix, err := s.objects.loadIndex(ctx, contentOf(last).staged)
		if err != nil {
			return err
		}
		encoded, s.Inside.Look.IndexStamp, s.Inside.Look.IndexDigest = ix.Encode(), "", ix.Digest()
	}
	move := gitdir.Move{
		SetHead: damage&gitdir.DamagedHead != 0, Head: last.Head, Commit: last.Commit, KeepBranch: true, Reason: reason,
	}
	body := bytes.NewReader(encoded)
	_, err := wire.Upload[gitdir.Look](ctx, s.config.Guest, wire.GitMove, request(s.worktree, move), body)
	return err
}

// borrow has the private directory borrow from the repository where that is now, and
// from its store. It also forgets the mirror, so that the next refresh keeps its tips from gc.
func (s *sandboxSide) borrow(ctx context.Context) (err error) {
	if s.Lender == s.lender() {
		return nil
	}
	_, s.Sources, err = readSettings(ctx, s.Worktree)
	if err != nil {
		return err
	}
	if !s.config.RemoteTree {
		list := skeleton(nil, borrowedDirectories(s.Worktree))[gitdir.Alternates]
		_, err := s.config.Guest.Files(s.Private).Write(ctx, gitdir.Alternates, 0o644, bytes.NewReader(list))
		if err != nil {
			return err
		}
	}
	if s.pooled() {
		if err := s.supply(ctx); err != nil {
			return err
		}
	}
	s.Lender, s.Mirror = s.lender(), mirrored{Behind: s.Mirror.Behind}
	return nil
}

// reown has [gitdir.Dir.Reown] done once for a private directory of root's. It
// fails only while git is at work inside, and the next sync tries again.
func (s *sandboxSide) reown(ctx context.Context, look gitdir.Look) {
	if s.Reowned || look.Damage != 0 || os.Geteuid() != 0 {
		return
	}
	_, err := wire.GitReown.Call(ctx, s.config.Guest, s.privateDir())
	s.Reowned = err == nil
}

// skeleton is the files that git cannot do without.
func skeleton(config []byte, objects []string) map[string][]byte {
	var alternates []byte
	for _, dir := range objects {
		if strings.ContainsAny(dir, "\n") {
			dir = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(dir) + `"`
		}
		alternates = append(append(alternates, dir...), '\n')
	}
	return map[string][]byte{"config": config, gitdir.Alternates: alternates}
}
