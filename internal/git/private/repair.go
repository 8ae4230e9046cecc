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
func (u *sandboxSide) repair(ctx context.Context, damage gitdir.Damage) (gitdir.Look, error) {
	failed := gitdir.Look{Damage: damage}
	config, from, err := readSettings(ctx, u.Worktree)
	if err != nil {
		return failed, err
	}
	u.Sources = from
	var borrowed []string
	if !u.config.RemoteTree {
		borrowed = borrowedDirectories(u.Worktree)
	} else if damage&gitdir.DamagedObjects != 0 {
		if err := u.transfer.startSending(ctx); err != nil {
			return failed, err
		}
	}
	// A crash half-way must not leave a directory that looks whole but is not,
	// so the sync state remembers the damage until all of it is repaired.
	u.Repairing |= damage
	if err := u.save(); err != nil {
		return failed, err
	}
	parts := wire.GitParts{Damage: damage, Files: skeleton(config, borrowed)}
	if _, err := wire.GitRepair.Call(ctx, u.config.Guest, request(u.worktree, parts)); err != nil {
		return failed, err
	}
	u.Mirror = mirrored{}
	if u.server != nil {
		u.server.announced = false
	}
	if err := u.refreshMirror(ctx, gitdir.Look{}); err != nil {
		return failed, err
	}
	if err := u.repairState(ctx, damage); err != nil {
		return failed, err
	}
	if damage&gitdir.DamagedRefs != 0 {
		if err := u.addSavedRefs(ctx, liveRefsPin); err != nil {
			return failed, err
		}
	}
	looks, err := lookInside(ctx, u.config.Guest, u.worktree)
	if err != nil {
		return failed, err
	}
	if looks[0].Damage != 0 {
		return looks[0], fmt.Errorf("%s is damaged and could not be repaired", u.Private)
	}
	u.Repairing = 0
	if !u.config.RemoteTree || damage != gitdir.DamagedWhole {
		u.note(ctx, "the sandbox's git directory was damaged; "+
			"what was missing has been put back as of the last command")
	}
	return looks[0], nil
}

// repairState leaves alone whichever of HEAD and the index is sound, since it may
// be newer than what the host has.
func (u *sandboxSide) repairState(ctx context.Context, damage gitdir.Damage) error {
	const both = gitdir.DamagedHead | gitdir.DamagedIndex
	const reason = "berth: repaired"
	last := u.Inside.State
	var encoded []byte
	switch damage & both {
	case 0:
		return nil
	case both:
		return u.move(ctx, last, nil, true, reason)
	case gitdir.DamagedIndex:
		ix, err := u.objects.loadIndex(ctx, contentOf(last).staged)
		if err != nil {
			return err
		}
		encoded, u.Inside.Look.IndexStamp, u.Inside.Look.IndexDigest = ix.Encode(), "", ix.Digest()
	}
	move := gitdir.Move{
		SetHead: damage&gitdir.DamagedHead != 0, Head: last.Head, Commit: last.Commit, KeepBranch: true, Reason: reason,
	}
	content := bytes.NewReader(encoded)
	_, err := wire.Upload[gitdir.Look](ctx, u.config.Guest, wire.GitMove, request(u.worktree, move), content)
	return err
}

// addStoreAlternate tells a private directory that is older than its store about that,
// and has the next refresh of the mirror keep what it shows.
func (u *sandboxSide) addStoreAlternate(ctx context.Context) error {
	if u.Stored {
		return nil
	}
	if !u.config.RemoteTree {
		list := skeleton(nil, borrowedDirectories(u.Worktree))[gitdir.Alternates]
		_, err := u.config.Guest.Files(u.Private).Write(ctx, gitdir.Alternates, 0o644, bytes.NewReader(list))
		if err != nil {
			return err
		}
	}
	u.Stored, u.Mirror = true, mirrored{Behind: u.Mirror.Behind}
	return nil
}

// reown has [gitdir.Dir.Reown] done once for a private directory of root's. It
// fails only while git is at work inside, and the next sync tries again.
func (u *sandboxSide) reown(ctx context.Context, look gitdir.Look) {
	if u.Reowned || look.Damage != 0 || os.Geteuid() != 0 {
		return
	}
	_, err := wire.GitReown.Call(ctx, u.config.Guest, u.privateDir())
	u.Reowned = err == nil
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
