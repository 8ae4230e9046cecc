// Command berth-guest is the part of berth that runs inside a container. A
// berth that is not itself a program for the container's system, as on macOS,
// needs it in its own directory under the name berth-guest-linux-ARCH.
package main

import (
	"fmt"
	"os"

	_ "github.com/berth/berth/provider/guest" // takes over a copy that is started as a guest
)

func main() {
	fmt.Fprintln(os.Stderr, "berth starts this program in its containers; keep it beside berth")
	os.Exit(2)
}
