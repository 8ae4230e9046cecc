package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"io"
	"reflect"
	"sync"
)

// Setting gob up for a type takes longer than the rest of a small call, so its
// encoders and decoders are used again. For a message to stand alone all the
// same, it starts with a primer: a zero value with the description of its type.
// A decoder that has read that very primer before skips it.
type codec[T any] struct{ encoders, decoders sync.Pool }

// A coder is kept only for small messages, and only so long, which bounds what a
// guest can make a decoder remember.
const (
	smallMessage = 160 << 10
	mostUses     = 256
)

// codecs has a *codec[T] for each type T.
var codecs sync.Map

func codecOf[T any]() *codec[T] {
	c, ok := codecs.Load(reflect.TypeFor[T]())
	if !ok {
		c, _ = codecs.LoadOrStore(reflect.TypeFor[T](), &codec[T]{})
	}
	return c.(*codec[T])
}

type encoder struct {
	*gob.Encoder
	out    bytes.Buffer
	primer []byte
}

func (c *codec[T]) append(frame []byte, message T) ([]byte, error) {
	e, ok := c.encoders.Get().(*encoder)
	if !ok {
		e = &encoder{}
		e.Encoder = gob.NewEncoder(&e.out)
		if err := e.Encode(new(T)); err != nil {
			return nil, err
		}
		e.primer = append(binary.AppendUvarint(nil, uint64(e.out.Len())), e.out.Bytes()...)
	}
	e.out.Reset()
	if err := e.Encode(message); err != nil {
		return nil, err
	}
	frame = append(append(frame, e.primer...), e.out.Bytes()...)
	if len(frame) <= smallMessage {
		c.encoders.Put(e)
	}
	return frame, nil
}

type decoder struct {
	*gob.Decoder
	in     bytes.Reader
	primer string
	uses   int
}

func (c *codec[T]) decode(frame []byte) (message T, err error) {
	size, n := binary.Uvarint(frame)
	if n <= 0 || size > uint64(len(frame)-n) {
		return message, io.ErrUnexpectedEOF
	}
	primer, value := frame[n:n+int(size)], frame[n+int(size):]
	d, ok := c.decoders.Get().(*decoder)
	if !ok || d.primer != string(primer) {
		d = &decoder{primer: string(primer)}
		d.Decoder = gob.NewDecoder(&d.in)
		d.in.Reset(primer)
		if err := d.Decode(new(T)); err != nil {
			return message, err
		}
	}
	d.in.Reset(value)
	if err := d.Decode(&message); err != nil {
		return message, err
	}
	d.uses++
	if d.uses < mostUses && len(frame) <= smallMessage {
		c.decoders.Put(d)
	}
	return message, nil
}
