package wire

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
)

// revision stands for all of the protocol that the types of its messages do not show.
// Raise it when a field gets another meaning, or when bytes change that are not gob: the
// chunks of bulk data, the lists of package scan, the handshake, the resumable stream
// and the bridge.
const revision = 1

// Version is a digest of the protocol that a server speaks, and of some further types.
// An owner can take over the guest of another build only if theirs are the same.
func (s *Server) Version(further ...reflect.Type) string {
	digest := sha256.New()
	fmt.Fprintln(digest, revision)
	seen := map[reflect.Type]bool{}
	for _, name := range slices.Sorted(maps.Keys(s.messages)) {
		fmt.Fprintln(digest, name)
		for _, message := range s.messages[name] {
			writeShape(digest, message, seen)
		}
	}
	inBulk := []reflect.Type{reflect.TypeFor[failure](), reflect.TypeFor[Exit](), reflect.TypeFor[Holder]()}
	for _, message := range append(inBulk, further...) {
		writeShape(digest, message, seen)
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:12])
}

// writeShape spells out what gob sends of a type.
func writeShape(w io.Writer, t reflect.Type, seen map[reflect.Type]bool) {
	fmt.Fprintln(w, t.Kind(), t.Name())
	if seen[t] {
		return
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() {
				fmt.Fprintln(w, field.Name)
				writeShape(w, field.Type, seen)
			}
		}
		fmt.Fprintln(w)
	case reflect.Map:
		writeShape(w, t.Key(), seen)
		writeShape(w, t.Elem(), seen)
	case reflect.Array, reflect.Slice, reflect.Pointer:
		writeShape(w, t.Elem(), seen)
	}
}
