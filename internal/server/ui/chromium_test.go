package ui

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/need"
)

// patience is how long a test waits for the page, on however slow a machine.
const patience = time.Minute

// tab drives headless Chromium by the DevTools protocol, over a pair of pipes.
type tab struct {
	t       *testing.T
	to      *os.File
	from    *bufio.Reader
	last    int
	session string
}

type params map[string]any

func newTab(t *testing.T) *tab {
	t.Helper()
	need.Env(t, "BERTH_TEST_LONG")
	profile := t.TempDir()
	cmd := exec.Command(need.Program(t, "chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost", "--remote-debugging-pipe",
		"--user-data-dir="+profile)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it does not start as root otherwise
	}
	commands, to, err := os.Pipe()
	berthtest.Must(t, err)
	from, answers, err := os.Pipe()
	berthtest.Must(t, err)
	// Waiting for its stderr waits for its helpers, which write to the profile.
	var log bytes.Buffer
	cmd.ExtraFiles, cmd.Stderr, cmd.WaitDelay = []*os.File{commands, answers}, &log, patience
	berthtest.Must(t, cmd.Start())
	commands.Close()
	answers.Close()
	t.Cleanup(func() {
		to.Close() // which ends it
		from.Close()
		if err := cmd.Wait(); err != nil && t.Failed() {
			t.Logf("chromium: %v\n%s", err, &log)
		}
	})
	b := &tab{t: t, to: to, from: bufio.NewReader(from)}
	target := b.do("Target.createTarget", params{"url": "about:blank"}).TargetID
	b.session = b.do("Target.attachToTarget", params{"targetId": target, "flatten": true}).SessionID
	b.do("Runtime.enable", nil)
	b.do("Emulation.setFocusEmulationEnabled", params{"enabled": true})
	b.resize(1280, 760)
	return b
}

// answer has the fields of every result that the tests read.
type answer struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value json.RawMessage }
}

// do calls a method. An exception that the page did not catch fails the test.
func (b *tab) do(method string, with params) answer {
	b.t.Helper()
	b.last++
	request := params{"id": b.last, "method": method, "params": with}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	text, err := json.Marshal(request)
	berthtest.Must(b.t, err)
	_, err = b.to.Write(append(text, 0))
	berthtest.Must(b.t, err)
	for {
		text, err := b.from.ReadBytes(0)
		berthtest.Must(b.t, err)
		var message struct {
			ID     int
			Method string
			Result answer
		}
		berthtest.Must(b.t, json.Unmarshal(text[:len(text)-1], &message))
		if message.Method == "Runtime.exceptionThrown" {
			b.t.Errorf("the page threw %s", text)
		}
		if message.ID == b.last {
			return message.Result
		}
	}
}

func (b *tab) open(url string) {
	b.t.Helper()
	b.do("Page.navigate", params{"url": url})
}

// eval returns an expression's value as JSON, or "" if it throws. In it, $ is
// querySelector and $$ an array of all the matches.
func (b *tab) eval(expression string) string {
	b.t.Helper()
	return string(b.do("Runtime.evaluate", params{"returnByValue": true, "awaitPromise": true,
		"expression": "(($, $$) => " + expression +
			")((s) => document.querySelector(s), (s) => [...document.querySelectorAll(s)])"}).Result.Value)
}

func (b *tab) until(condition string) {
	b.t.Helper()
	for deadline := time.Now().
		Add(patience); b.eval("Boolean("+condition+")") != "true"; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s\nthe page says %.3000s", condition, b.eval("document.body.innerText"))
		}
	}
}

// sees waits until an element holds a text.
func (b *tab) sees(selector, text string) {
	b.t.Helper()
	quoted, _ := json.Marshal(text)
	b.until(fmt.Sprintf("$$(%q).some((e) => e.textContent.includes(%s))", selector, quoted))
}

func (b *tab) press(keys ...string) {
	b.t.Helper()
	for _, key := range keys {
		code, text := map[string]int{"Tab": 9, "Enter": 13, "Escape": 27}[key], key
		if code != 0 {
			text = map[string]string{"Enter": "\r"}[key]
		}
		b.do("Input.dispatchKeyEvent",
			params{"type": "keyDown", "key": key, "text": text, "windowsVirtualKeyCode": code})
		b.do("Input.dispatchKeyEvent", params{"type": "keyUp", "key": key, "windowsVirtualKeyCode": code})
	}
}

func (b *tab) scheme(name string) {
	b.t.Helper()
	b.do("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": name}}})
}

// screenshot keeps a picture among the test's artifacts: see go test -artifacts.
func (b *tab) screenshot(name string) {
	b.t.Helper()
	berthtest.Must(b.t,
		os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+".png"), b.do("Page.captureScreenshot", nil).Data, 0o644))
}

// click waits for an element that holds a text and can be used, and clicks it.
func (b *tab) click(selector, text string) {
	b.t.Helper()
	quoted, _ := json.Marshal(text)
	b.until(fmt.Sprintf(`$$(%q).filter((e) => e.textContent.includes(%s) && !e.disabled && !e.ariaDisabled)
		.some((e) => (e.focus(), e.click(), true))`, selector, quoted))
}

// confirm answers the open question with yes.
func (b *tab) confirm() {
	b.t.Helper()
	b.click("dialog[open] .primary", "")
}

// resize sets the size of the window.
func (b *tab) resize(width, height int) {
	b.t.Helper()
	b.do("Emulation.setDeviceMetricsOverride",
		params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}
