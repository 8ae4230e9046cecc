//go:build linux

package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/provider"
)

func TestOnlyLoopbackAddressesAreBrokered(t *testing.T) {
	for text, want := range map[string]bool{
		"127.0.0.1:80": true, "0.0.0.0:80": true, "[::1]:80": true, "[::ffff:127.0.0.1]:80": true,
		"127.0.0.1:0": false, "203.0.113.7:80": false, "[::ffff:203.0.113.7]:80": false, "[2001:db8::1]:80": false,
	} {
		address := netip.MustParseAddrPort(text)
		family, flow := uint16(unix.AF_INET), []byte{}
		if address.Addr().Is6() {
			family, flow = unix.AF_INET6, make([]byte, 4)
		}
		raw := slices.Concat(binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, family),
			address.Port()), flow, address.Addr().AsSlice())
		if port, ok := loopbackPort(raw); ok != want || port != address.Port() {
			t.Errorf("%s: port %d, %v", text, port, ok)
		}
		if _, ok := loopbackPort(raw[:len(raw)-1]); ok {
			t.Errorf("%s was accepted though cut short", text)
		}
	}
}

func TestASharedNetworkAllowsOnlyTCPSockets(t *testing.T) {
	err := onThrowawayThread(func() error {
		if err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
			(&Policy{network: new(network)}).supervise()); err != nil {
			return err
		}
		for _, c := range []struct {
			family, kind, protocol int
			want                   error
		}{
			{unix.AF_INET, unix.SOCK_STREAM | unix.SOCK_NONBLOCK, 0, nil},
			{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_TCP, nil},
			{unix.AF_INET, unix.SOCK_DGRAM, 0, unix.EACCES},
			{unix.AF_INET6, unix.SOCK_STREAM, unix.IPPROTO_MPTCP, unix.EACCES},
			{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP, unix.EACCES},
		} {
			fd, err := unix.Socket(c.family, c.kind|unix.SOCK_CLOEXEC, c.protocol)
			if err == nil {
				_ = unix.Close(fd)
			}
			if !errors.Is(err, c.want) {
				t.Errorf("%+v: %v", c, err)
			}
		}
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		return errors.Join(unix.Close(pair[0]), unix.Close(pair[1]))
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestLimitsGoWhereCgroupsAreDelegated(t *testing.T) {
	limits := provider.Limits{Processes: 9, MemoryBytes: 4096}
	for name, c := range map[string]struct {
		membership string
		files      map[string]string
		want       []string
	}{
		"version 2 takes a sibling": {
			"0::/app/term\n",
			map[string]string{
				"app/cgroup.procs": "", "app/cgroup.subtree_control": "memory pids\n", "app/term/cgroup.procs": "",
			},
			[]string{"app/w/pids.max=9", "app/w/memory.max=4096", "app/w/memory.swap.max=0"},
		},
		"version 1 takes a child in each hierarchy": {
			"8:pids:/\n4:memory:/job\n0::/\n",
			map[string]string{"pids/cgroup.procs": "", "memory/job/cgroup.procs": ""},
			[]string{
				"pids/w/pids.max=9", "memory/job/w/memory.limit_in_bytes=4096",
				"memory/job/w/memory.memsw.limit_in_bytes=4096",
			},
		},
		"a missing controller is noticed": {
			"0::/\n",
			map[string]string{"cgroup.procs": "", "cgroup.subtree_control": "pids\n"},
			[]string{"w/pids.max=9", "incomplete"},
		},
	} {
		mount := t.TempDir()
		gittest.Write(t, mount, c.files)
		groups := planGroups(mount, c.membership, "w", limits)
		var got []string
		for _, s := range groups.settings {
			got = append(got, fmt.Sprintf("%s/%s=%s", s.dir[len(mount)+1:], s.file, s.value))
		}
		if !groups.Delegated() {
			got = append(got, "incomplete")
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %v", name, got)
		}
	}
}
