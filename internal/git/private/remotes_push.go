package private

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/index"
)

// RemotePush is an update that git inside asks for.
type RemotePush struct {
	// Rel names the worktree. Branch is one of its [RemoteAccess.Branches].
	Rel, Remote, Branch string
	// Old is what git inside took the remote's branch for, or "". New is a valid id, but
	// may name anything.
	Old, New string
}

const branchPrefix = "refs/heads/"

// pushable returns the branches that may be updated, or says how else to push.
func (r *remoteRequest) pushable() ([]string, error) {
	branches, name := r.access.Branches(r.worktree.Rel, r.remote.Name), r.access.Name()
	switch {
	case r.worktree.Branch == "":
		return nil, fault.New(fault.Denied, "berth pushes a submodule only with its superproject").
			WithHint("outside the sandbox, set push.recurseSubmodules to on-demand, and run: berth push %s", name)
	case len(branches) == 0:
		return nil, fault.New(fault.Denied, "nothing can be pushed from this sandbox")
	case !r.trusted:
		return nil, fault.New(fault.Denied, "to push, run outside the sandbox: berth push %s", name)
	// A command can leave the header out, but cannot start another that is not confined.
	case r.http.Header.Get("Berth-Confined") != "" || !r.access.Writable():
		return nil, fault.New(fault.Denied, "a command that is read-only, or has reserved some paths, cannot push").
			WithHint("push from one that may change the whole workspace")
	}
	return branches, nil
}

// advertisePush lists only the branches that may be updated. The commits that it adds
// keep git inside from packing what the host has.
func (r *remoteRequest) advertisePush(ctx context.Context, w io.Writer) error {
	branches, err := r.pushable()
	if err != nil {
		r.log(ctx, "git.pushed", map[string]string{}, err)
		return err
	}
	refs, err := r.remotes.ListForPush(ctx, r.remote.Name, branches)
	if err != nil {
		r.log(ctx, "git.pushed", map[string]string{}, err)
		return fault.New(fault.NotFound, "berth could not reach %s; nothing was pushed", r.remote).
			WithHint("to see why, run outside the sandbox: berth push %s", r.access.Name())
	}
	// Until the next sync, which comes before the push or after the command.
	err = r.exclusively(func(s *sandboxSide) error { return s.serveObjects(ctx, true) })
	if err != nil {
		return err
	}
	var lines []string
	for _, ref := range refs {
		lines = append(lines, ref.ID+" "+ref.Name)
	}
	if r.worktree.Base != "" {
		lines = append(lines, r.worktree.Base+" .have")
	}
	if len(lines) == 0 {
		lines = []string{strings.Repeat("0", 2*index.Format(r.worktree.Repo.Format).Size()) + " capabilities^{}"}
	}
	lines[0] += "\x00report-status report-status-v2 side-band-64k ofs-delta object-format=" + r.worktree.Repo.Format
	return packets(w, slices.Concat([]string{"# service=git-receive-pack\n", ""}, lines, []string{""})...)
}

// receivePack answers the commands of gitprotocol-pack(5). It drops the pack: commits
// leave a sandbox only through a sync, which checks them.
func (r *remoteRequest) receivePack(ctx context.Context, w io.Writer) error {
	const mostCommands = 1000
	lines, err := readLines(r.body)
	if err != nil || len(lines) == 0 { // git sends an empty request before a large one
		return err
	}
	if _, err := io.Copy(io.Discard, r.http.Body); err != nil {
		return err
	}
	branches, err := r.pushable()
	if err != nil {
		return err
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "shallow ") })
	if len(lines) == 0 || len(lines) > mostCommands {
		return fault.New(fault.Denied, "only the workspace's own branch can be pushed")
	}
	var capabilities string
	lines[0], capabilities, _ = strings.Cut(lines[0], "\x00")
	report, reasons, pushed := []string{"unpack ok\n"}, []string{}, false
	for _, line := range lines {
		command, format := strings.Fields(line), index.Format(r.worktree.Repo.Format)
		if len(command) != 3 || !format.ValidID(command[1]) {
			return errBadAnswer
		}
		ref := command[2]
		branch, isBranch := strings.CutPrefix(ref, branchPrefix)
		if !isBranch || !slices.Contains(branches, branch) || pushed {
			report = append(report, "ng "+ref+" not the workspace's branch\n")
			reasons = append(reasons, "only the workspace's own branch can be pushed from here: git push "+
				shellword.Quote(r.remote.String())+" HEAD:"+shellword.Quote(branches[0]))
			continue
		}
		push := RemotePush{Rel: r.worktree.Rel, Remote: r.remote.Name, Branch: branch, New: command[1]}
		if format.ValidID(command[0]) && strings.Trim(command[0], "0") != "" {
			push.Old = command[0]
		}
		pushed = true
		sent, err := r.access.Push(ctx, push)
		r.log(ctx, "git.pushed", map[string]string{"branch": branch, "head": sent}, err)
		if err != nil {
			report = append(report, "ng "+ref+" berth did not push it\n")
			reasons = append(reasons,
				forSandbox(err, "the push failed; to see why, run outside the sandbox: berth push "+r.access.Name()))
			continue
		}
		report = append(report, "ok "+ref+"\n")
		if sent != push.New && slices.Contains(strings.Fields(capabilities), "report-status-v2") {
			report = append(report, "option new-oid "+sent+"\n")
		}
	}
	if !pushed {
		r.log(ctx, "git.pushed", map[string]string{}, fault.New(fault.Denied, "not the workspace's branch"))
	}
	return sendReport(w, report, git.Distinct(reasons...))
}

// sendReport sends the status of each ref, and messages for git to print.
func sendReport(w io.Writer, report, messages []string) error {
	for _, message := range messages {
		if err := packet(w, "\x02berth: "+message+"\n"); err != nil {
			return err
		}
	}
	var status bytes.Buffer
	_ = packets(&status, append(report, "")...) // a buffer takes all
	if _, err := status.WriteTo(sideband{w}); err != nil {
		return err
	}
	return packet(w, "")
}
