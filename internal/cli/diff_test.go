package cli

import (
	"strings"
	"testing"
)

func TestAPatchCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 200<<10)
	patch := "diff --git a/f b/f\n+++ b/f\n@@ -1 +1 @@\n-old\r\n+\x1b[2Jnew\n " + long + "\x07\n"
	for colour, want := range map[bool]string{
		false: "diff --git a/f b/f\n+++ b/f\n@@ -1 +1 @@\n-old\\r\n+\\x1b[2Jnew\n " + long + "\\a\n",
		true: bold + "diff --git a/f b/f" + reset + "\n" + bold + "+++ b/f" + reset + "\n" + cyan + "@@ -1 +1 @@" +
			reset + "\n" +
			red + "-old\\r" + reset + "\n" + green + "+\\x1b[2Jnew" + reset + "\n " + long + "\\a\n",
	} {
		var got strings.Builder
		if err := renderPatch(&got, strings.NewReader(patch), colour); err != nil || got.String() != want {
			t.Errorf("colour %v: got %.200q, %v; want %.200q", colour, got.String(), err, want)
		}
	}
}
