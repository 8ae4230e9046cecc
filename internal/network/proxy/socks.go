package proxy

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"slices"
	"syscall"
)

// The numbers of RFC 1928.
const (
	socksVersion = 5

	noAuthentication, noAcceptableMethod  = 0, 0xff
	commandConnect                        = 1
	addressIPv4, addressName, addressIPv6 = 1, 3, 4

	succeeded           = 0
	notAllowed          = 2
	hostUnreachable     = 4
	connectionRefused   = 5
	commandNotSupported = 7
	addressNotSupported = 8
)

func (f *forwarder) serveSOCKS(ctx context.Context, c *client) {
	in := socksReader{r: c.in}
	greeting := in.take(2)
	methods := in.take(int(greeting[1]))
	if in.err != nil || !slices.Contains(methods, noAuthentication) {
		_, _ = c.Write([]byte{socksVersion, noAcceptableMethod})
		return
	}
	_, _ = c.Write([]byte{socksVersion, noAuthentication})
	answer := func(code byte) { _, _ = c.Write([]byte{socksVersion, code, 0, addressIPv4, 0, 0, 0, 0, 0, 0}) }

	var host string
	head := in.take(4)
	switch head[3] {
	case addressIPv4:
		host = netip.AddrFrom4([4]byte(in.take(4))).String()
	case addressIPv6:
		host = netip.AddrFrom16([16]byte(in.take(16))).String()
	case addressName:
		host = string(in.take(int(in.take(1)[0])))
	}
	port := binary.BigEndian.Uint16(in.take(2))
	t, ok := parseTarget(target{host, port}.String())
	if head[1] != commandConnect {
		answer(commandNotSupported)
		return
	}
	if in.err != nil || !ok {
		answer(addressNotSupported)
		return
	}
	carry, err := f.tunnel(ctx, t)
	switch _, blocked := errors.AsType[*Blocked](err); {
	case blocked:
		answer(notAllowed)
	case errors.Is(err, syscall.ECONNREFUSED):
		answer(connectionRefused)
	case err != nil:
		answer(hostUnreachable)
	default:
		answer(succeeded)
		c.admit()
		carry(c)
	}
}

// socksReader yields zeros after its first error.
type socksReader struct {
	r   io.Reader
	err error
}

func (s *socksReader) take(n int) []byte {
	field := make([]byte, n)
	if s.err == nil {
		_, s.err = io.ReadFull(s.r, field)
	}
	return field
}
