// Package wire is the protocol between berth on the host and its guest.
//
// One byte stream is multiplexed into many. Each call has a stream of its own:
// the method's name and the request go one way, an error or the response comes
// back, and then the stream is free for whatever bulk data the method defines.
// Closing it cancels the call. Messages are gob, which unlike JSON keeps file
// names and arguments that are not UTF-8, in frames of a bounded size, because
// what a guest sends is untrusted.
//
// Each file of this package declares the methods of one subject.
package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/hashicorp/yamux"

	"github.com/berth/berth/fault"
)

// maxFrame bounds one message. Anything larger is sent as many, or as bulk data.
const maxFrame = 32 << 20

// Method names a call and fixes the types of its request and response.
type Method[Request, Response any] string

// None is the request or response of a method that has nothing to say.
type None struct{}

// Send writes one message.
func Send[T any](w io.Writer, message T) (err error) {
	frame := make([]byte, 4, 1024)
	if _, empty := any(message).(None); !empty {
		frame, err = codecOf[T]().append(frame, message)
		if err != nil {
			return err
		}
	}
	size := len(frame) - 4
	if size > maxFrame {
		return fault.New(fault.Limit, "a message of %d bytes is over the guest protocol's limit of %d", size, maxFrame)
	}
	binary.BigEndian.PutUint32(frame, uint32(size))
	_, err = w.Write(frame)
	return err
}

// Receive reads one message, and not a byte more.
func Receive[T any](r io.Reader) (T, error) {
	return receive[T](r, func([]byte) error { return nil })
}

// receive decodes a message only once check has accepted its frame.
func receive[T any](r io.Reader, check func(frame []byte) error) (T, error) {
	var (
		message T
		size    uint32
	)
	if err := binary.Read(r, binary.BigEndian, &size); err != nil || size == 0 {
		return message, err
	}
	if size > maxFrame {
		return message, fmt.Errorf("guest protocol: a frame of %d bytes is over the limit", size)
	}
	// The size is only a claim, so memory is taken as the bytes arrive.
	frame := bytes.NewBuffer(make([]byte, 0, min(size, 256<<10)+bytes.MinRead))
	if _, err := io.CopyN(frame, r, int64(size)); errors.Is(err, io.EOF) {
		return message, io.ErrUnexpectedEOF
	} else if err != nil {
		return message, err
	}
	if err := check(frame.Bytes()); err != nil {
		return message, err
	}
	return codecOf[T]().decode(frame.Bytes())
}

// failure is an error on its way across the stream.
type failure struct {
	Code    fault.Code
	Message string
	Hint    string
	Errno   syscall.Errno
	Start   StartFailure
}

func failureOf(err error) failure {
	f := fault.From(err)
	out := failure{Code: f.Code, Message: f.Message, Hint: f.Hint}
	errors.As(err, &out.Errno)
	errors.As(err, &out.Start)
	return out
}

// err restores the error, so that both its fault code and its errno can be
// tested for.
func (f failure) err() error {
	if f.Code == "" {
		return lost(io.ErrUnexpectedEOF)
	}
	err := &fault.Error{Code: f.Code}
	if f.Errno != 0 {
		err = fault.New(f.Code, "%w", f.Errno)
	}
	err.Message, err.Hint = f.Message, f.Hint
	if f.Start != "" {
		return f.Start.Because(err)
	}
	return err
}

func muxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	// An idle workspace must cost no CPU, and a suspended laptop must not look
	// like a dead peer. Providers notice a lost stream themselves.
	config.EnableKeepAlive = false
	config.ConnectionWriteTimeout = 1<<63 - 1
	config.StreamOpenTimeout = 0
	config.MaxStreamWindowSize = 1 << 20
	config.LogOutput = io.Discard
	return config
}
