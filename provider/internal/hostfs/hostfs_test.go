package hostfs

import "testing"

func TestAUserReplacesItsNamesakeAndNoOther(t *testing.T) {
	const old = "root:x:0:0::/root:/bin/sh\nberth:x:7:7::/old:/bin/false\nberthold:x:8:8::/b:/bin/sh"
	const want = "berth:x:1000:100::/home:/bin/sh\nroot:x:0:0::/root:/bin/sh\nberthold:x:8:8::/b:/bin/sh"
	if got := Passwd(old, "berth", 1000, 100, "/home"); got != want {
		t.Errorf("got %q", got)
	}
}
