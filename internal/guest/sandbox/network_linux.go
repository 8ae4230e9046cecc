package sandbox

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

func (n *network) onStarter(f func() error) error {
	done := make(chan error)
	n.starter <- func() { done <- f() }
	return <-done
}

// restrict confines the calling thread, and returns the rules that its filter
// needs besides. Landlock judges a connection by its port alone, whatever the
// host, so it is told to refuse them all, and the broker makes those that are
// allowed.
func (n *network) restrict() ([]syscallRule, error) {
	const typeMask = 0xf // the rest are flags
	stream := condition{1, typeMask, unix.SOCK_STREAM}
	rules := []syscallRule{permit(unix.SYS_SOCKET, equals(0, unix.AF_NETLINK), equals(2, unix.NETLINK_ROUTE))}
	for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
		for _, protocol := range []uint32{0, unix.IPPROTO_TCP} {
			rules = append(rules, permit(unix.SYS_SOCKET, equals(0, family), stream, equals(2, protocol)))
		}
	}
	if landlockABI() >= abiUnixSockets {
		rules = append(rules, permit(unix.SYS_SOCKET, equals(0, unix.AF_UNIX)))
	} else {
		// One end of a datagram pair can still send to any path.
		rules = append(rules, permit(unix.SYS_SOCKETPAIR, stream),
			permit(unix.SYS_SOCKETPAIR, condition{1, typeMask, unix.SOCK_SEQPACKET}),
			refuse(unix.EACCES, unix.SYS_SOCKETPAIR))
	}
	rules = append(rules,
		refuse(unix.EACCES, unix.SYS_SOCKET),
		// TCP Fast Open connects without calling connect.
		refuse(unix.EOPNOTSUPP, unix.SYS_SENDTO, condition{3, unix.MSG_FASTOPEN, unix.MSG_FASTOPEN}),
		refuse(unix.EOPNOTSUPP, unix.SYS_SENDMSG, condition{2, unix.MSG_FASTOPEN, unix.MSG_FASTOPEN}),
		refuse(unix.EOPNOTSUPP, unix.SYS_SENDMMSG, condition{3, unix.MSG_FASTOPEN, unix.MSG_FASTOPEN}))
	if !n.brokered {
		return rules, nil
	}
	// Every layer refuses renames across directories unless it grants them.
	attr := unix.LandlockRulesetAttr{
		Handled_access_fs:  unix.LANDLOCK_ACCESS_FS_REFER,
		Handled_access_net: unix.LANDLOCK_ACCESS_NET_CONNECT_TCP,
		Scoped:             unix.LANDLOCK_SCOPE_SIGNAL,
	}
	err := restrict(attr, func(r ruleset) error { return r.allow("/", unix.LANDLOCK_ACCESS_FS_REFER, 0, nil) })
	return append(rules,
		syscallRule{number: unix.SYS_CONNECT, action: unix.SECCOMP_RET_USER_NOTIF},
		syscallRule{number: unix.SYS_LISTEN, action: unix.SECCOMP_RET_USER_NOTIF}), err
}

// canaryConnect fails if this thread can connect by itself. It aims at port 0,
// where nothing can listen.
func canaryConnect() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); !errors.Is(err, unix.EACCES) {
		return fmt.Errorf("a connection was not refused by the sandbox, but ended with: %w", err)
	}
	return nil
}
