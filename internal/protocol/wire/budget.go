package wire

import (
	"bytes"
	"reflect"

	"github.com/berth/berth/fault"
)

// maxDecoded bounds the memory that the structs in a guest's lists may take. The
// size of a frame does not, because gob sends an empty struct as one byte.
const maxDecoded = 256 << 20

// checkLists refuses a frame that could decode to more than that. Gob ends every
// struct with a zero byte, so a frame has no more structs than zeros.
func checkLists[T any](frame []byte) error {
	if len(frame) <= smallMessage ||
		bytes.Count(frame, []byte{0})*widestItem(reflect.TypeFor[T](), map[reflect.Type]bool{}) <= maxDecoded {
		return nil
	}
	return fault.New(fault.Limit, "the sandbox answered with a list that is too long to take in").
		WithHint("ask for a smaller part")
}

// widestItem returns the size of the largest struct that a type has a list of.
func widestItem(t reflect.Type, seen map[reflect.Type]bool) (widest int) {
	if seen[t] {
		return 0
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() {
				widest = max(widest, widestItem(field.Type, seen))
			}
		}
	case reflect.Slice, reflect.Map, reflect.Pointer:
		widest = widestItem(t.Elem(), seen)
		if t.Elem().Kind() == reflect.Struct {
			widest = max(widest, int(t.Elem().Size()))
		}
	}
	return widest
}
