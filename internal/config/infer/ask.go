package infer

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/config/managers"
)

// A question is a command that makes one of the user's tools name its registry.
type question struct {
	argv []string
	// pattern, if set, has a group for the part of the output that counts.
	pattern string
	// overheard is for a tool that never prints its registry. It is given a proxy that
	// leads nowhere, and the answer is the host that it asks that proxy for.
	overheard bool
}

func ask(argv ...string) question      { return question{argv: argv} }
func overhear(argv ...string) question { return question{argv: argv, overheard: true} }

// answer returns the addresses that a question brings, asking it only once.
func (d *drafter) answer(q question) []string {
	key := strings.Join(q.argv, " ")
	if found, asked := d.Basis.Answers[key]; asked {
		return found
	}
	var text string
	if q.overheard {
		text = d.overhear(q.argv)
	} else {
		text = d.printed(d.ctx, nil, q.argv...)
	}
	if q.pattern != "" {
		match := regexp.MustCompile(q.pattern).FindStringSubmatch(text)
		text = strings.Join(match[min(1, len(match)):], " ")
	}
	d.Basis.Answers[key] = managers.Addresses(text)
	return d.Basis.Answers[key]
}

// printed returns what one of the user's tools prints, or "". It runs outside the
// repository, whose settings could make it run something else.
func (d *drafter) printed(ctx context.Context, env []string, argv ...string) string {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	// env looks the program up on the caller's PATH.
	cmd := exec.CommandContext(ctx, "/usr/bin/env", argv...)
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	cmd.Env = slices.Concat(d.usersOwn(), caller.Inquiry(), []string{"RUSTUP_AUTO_INSTALL=0"}, env)
	out, _ := cmd.Output()
	return string(out)
}

// usersOwn returns the environment without what leads into the checkout, as when a
// virtualenv is activated or direnv has put the project's folders on some search path.
func (d *drafter) usersOwn() caller.Environ {
	if home, _ := filepath.EvalSymlinks(d.env.Get("HOME")); subpath.Within(d.Root, home) {
		return d.env.Outside() // a checkout of dotfiles holds the user's real tools
	}
	inCheckout := func(word string) bool {
		actual, _ := filepath.EvalSymlinks(word)
		return strings.Contains(word+"/", d.Root+"/") || subpath.Within(d.Root, actual)
	}
	separator := func(r rune) bool { return strings.ContainsRune(` :="'`, r) }
	return slices.DeleteFunc(d.env.Outside(d.Root), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		words := append(strings.FieldsFunc(value, separator), filepath.SplitList(value)...)
		return name != "PATH" && slices.ContainsFunc(words, inCheckout)
	})
}

func (d *drafter) overhear(argv []string) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return ""
	}
	ctx, stop := context.WithCancel(d.ctx)
	defer stop()
	heard := make(chan string, 1)
	go func() {
		defer close(heard)
		defer stop()
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err == nil && request.Method == http.MethodConnect {
			heard <- "https://" + strings.TrimSuffix(request.Host, ":443")
		}
	}()
	env := []string{"NO_PROXY=", "no_proxy=", "CARGO_NET_OFFLINE=false"}
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "CARGO_HTTP_PROXY"} {
		env = append(env, name+"=http://"+listener.Addr().String())
	}
	d.printed(ctx, env, argv...)
	stop()
	_ = listener.Close()
	return <-heard
}
