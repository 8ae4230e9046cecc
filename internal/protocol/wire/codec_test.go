package wire

import (
	"bytes"
	"testing"
)

func TestMessageStandsAloneWhateverCameBefore(t *testing.T) {
	type pair struct{ A, B string }
	type otherBuild struct{ B, A string }
	for i := range 2 * mostUses {
		var stream bytes.Buffer
		want := pair{A: "only the first"}
		err := Send(&stream, want)
		switch i % 4 {
		case 1:
			stream.Reset()
			want = pair{B: "only the second"}
			err = Send(&stream, want)
		case 2:
			stream.Reset()
			err = Send(&stream, otherBuild{A: want.A})
		case 3:
			frame := stream.Bytes()
			frame[len(frame)-len(want.A)-2] = 0x7f // the text's length
			if got, err := Receive[pair](&stream); err == nil {
				t.Fatalf("a damaged message gave %v", got)
			}
			continue
		}
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Receive[pair](&stream); got != want || err != nil {
			t.Fatalf("message %d: got %v, %v", i, got, err)
		}
	}
}
