package contract

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/tomlfile"
)

func parse(text string) (Contract, error) {
	return Parse(tomlfile.File{Name: FileName, Text: []byte(text)})
}

func mustParse(t *testing.T, text string) Contract {
	t.Helper()
	c, err := parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAMistakeIsReportedAtItsLine(t *testing.T) {
	const (
		setup   = "[[setup]]\nrun = 'make'\n"
		service = "[[service]]\nname = 'a-b'\nrun = 'serve'\nport = 80\n"
	)
	for text, want := range map[string]string{
		"carry = ['../up']":                              `1: "../up" is not in the repository`,
		"validate = [' ']":                               "1: validate has an empty entry",
		`validate = ["a\u0000"]`:                         "1: the text has a NUL",
		"secrets = ['PATH']":                             "1: PATH cannot be a secret",
		"[env]\n1X = 'a'":                                `2: "1X" is not a variable's name`,
		"[[check]]\nname = 'a'":                          "1: this [[check]] has no command",
		setup + "dir = 'a/.git'":                         `3: "a/.git" is not among the repository's files`,
		setup + "inputs = ['[a']":                        `3: "[a" is not a glob`,
		setup + "outputs = ['**']":                       `3: the output "**" is the whole tree`,
		setup + "timeout = '0s'":                         "cannot be zero",
		service + "command = ['x']":                      "5: command replaces an image's own",
		service + "[sandbox]\nhost_ports = [80]":         "6: port 80 is both the host's and that of the service a-b",
		service + "[[service]]\nname = 'A_B'\nrun = 'x'": "6: there is already a service called a-b",
		"[data]\nreset_between_rounds = true":            "2: reset_between_rounds is set, but there is no reset hook",
		"[sandbox]\nhost_ports = [65536]":                "2: 65536 is not a port",
		"[sandbox]\nread = ['data']":                     `2: "data" is a relative path`,
		"[container]\nimage = 'a b'":                     `2: "a b" is not an image`,
		strings.Repeat(setup, maxSteps+1):                "there are 101 steps",
	} {
		_, err := parse(text)
		if !fault.Is(err, fault.Invalid) || !strings.Contains(err.Error(), want) || fault.From(err).Hint == "" {
			t.Errorf("%.80q gave %v, want %s and a hint", text, err, want)
		}
	}
}

func TestASecretsValueStaysOutOfTheError(t *testing.T) {
	_, err := parse("secrets = ['TOKEN=hunter2']")
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestTheDigestFollowsMeaningNotSpelling(t *testing.T) {
	digest := func(text string) string { return mustParse(t, text).Digest() }
	plain := digest("[[setup]]\nrun = 'make'\ndir = 'web'\ntimeout = '1m'")
	if digest("# a comment\r\nsetup = [{timeout = '60s', dir = './web/', run = ' make '}]") != plain {
		t.Error("another spelling has another digest")
	}
	if digest("[[setup]]\nrun = 'make all'\ndir = 'web'\ntimeout = '1m'") == plain {
		t.Error("another command has the same digest")
	}
	if got := digest("# nothing"); got != "" {
		t.Errorf("an empty contract has the digest %s", got)
	}
}

func TestAContractSurvivesBeingStored(t *testing.T) {
	c := mustParse(t, `
carry = ["./.env"]
secrets = ["TOKEN"]
validate_timeout = "90s"
env = {MODE = "test"}
setup = [{run = "npm ci", inputs = ["lock"], outputs = ["node_modules"]}, {run = "make", outputs = ["out"]}]
service = [{name = "db", image = "postgres:17", command = ["postgres"], port = 5432, port_env = "PGPORT"}]
data = {reset = "true", reset_between_rounds = true}
sandbox = {hosts = ["API.example.com:443"], read = ["~/data"]}
`)
	text, err := json.Marshal(c)
	var stored Contract
	err = cmp.Or(err, json.Unmarshal(text, &stored))
	if err != nil || !reflect.DeepEqual(stored, c) {
		t.Fatalf("%s became %+v, %v", text, stored, err)
	}
	got := fmt.Sprint(stored.Carry, stored.Asks().Hosts, stored.Outputs("web"), stored.CachedOutputs("web"))
	if want := "[/.env] [api.example.com:443] [web/node_modules web/out] [web/node_modules]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
