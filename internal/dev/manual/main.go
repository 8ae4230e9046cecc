// Command manual writes the documents that are made from the CLI's own help:
//
//	go run ./internal/dev/manual docs/commands.md   the command reference
//	go run ./internal/dev/manual DIR                a man page for each command
package main

import (
	"fmt"
	"os"
	"strings"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manual FILE.md | DIR")
		os.Exit(2)
	}
	var err error
	if path := os.Args[1]; strings.HasSuffix(path, ".md") {
		err = os.WriteFile(path, []byte(reference()), 0o644)
	} else {
		err = writeManPages(path)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}
