// Scripted serves the scripted model on loopback, for tests in other modules,
// which cannot import it. Its one argument is the script. It prints its URL, and
// then, when the script has ended, the results that it heard as a JSON array.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/berth/berth/internal/dev/modeltest"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: scripted SCRIPT")
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", l.Addr())
	log.Fatal(http.Serve(l, modeltest.New(os.Args[1], func(results []string) {
		if err := json.NewEncoder(os.Stdout).Encode(results); err != nil {
			log.Fatal(err)
		}
	})))
}
