package contract

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/tomlfile"
)

const (
	// maxSteps keeps a proof's evidence within a record.
	maxSteps = 100
	// maxText keeps a command within what Linux takes as one argument.
	maxText = 64 << 10
)

// checker trims and checks values in place, and keeps the first fault.
type checker struct {
	file tomlfile.File
	err  error
}

func (k *checker) fail(key, hint, format string, args ...any) {
	if k.err == nil {
		k.err = k.file.Invalid(key, format, args...).WithHint("%s", hint)
	}
}

func (c *Contract) check(f tomlfile.File) error {
	k := &checker{file: f}
	if n := len(c.Setup) + len(c.Services) + len(c.Checks) + len(c.Validate); n > maxSteps {
		k.fail("", "put some of them together in a script", "there are %d steps, and the limit is %d", n, maxSteps)
	}
	k.list("carry", c.Carry, k.carried)
	k.list("secrets", c.Secrets, k.secret)
	k.list("setup_secrets", c.SetupSecrets, func(key string, name *string) {
		k.secret(key, name)
		if slices.Contains(c.Secrets, *name) {
			k.fail(key, "remove it from one of the two lists", "%s is in secrets too, which every command gets", *name)
		}
	})
	k.list("validate", c.Validate, func(string, *string) {})
	k.env("env", c.Env)
	for i := range c.Setup {
		k.setup(fmt.Sprint("setup.", i), &c.Setup[i])
	}
	for i := range c.Services {
		k.service(fmt.Sprint("service.", i), &c.Services[i], c.Services[:i])
	}
	for i := range c.Checks {
		k.command(fmt.Sprint("check.", i), &c.Checks[i], true)
	}
	k.data(&c.Data)
	k.list("sandbox.hosts", c.Sandbox.Hosts, k.host)
	for i, port := range c.Sandbox.HostPorts {
		key := fmt.Sprint("sandbox.host_ports.", i)
		k.port(key, port)
		if at := slices.IndexFunc(c.Services, func(s Service) bool { return s.Port == port }); at >= 0 {
			k.fail(key, "give the service another port", "port %d is both the host's and that of the service %s",
				port, c.Services[at].Name)
		}
	}
	k.list("sandbox.read", c.Sandbox.Read, k.hostPath)
	k.list("sandbox.write", c.Sandbox.Write, k.hostPath)
	k.image("container.image", &c.Container.Image)
	return k.err
}

func (k *checker) text(key string, value *string) {
	*value = strings.TrimSpace(*value)
	if strings.ContainsRune(*value, 0) {
		k.fail(key, "remove it", "the text has a NUL character")
	} else if len(*value) > maxText {
		k.fail(key, "move it to a script", "the text is longer than the limit of %s", tomlfile.Size(maxText))
	}
}

func (k *checker) list(key string, values []string, check func(key string, value *string)) {
	for i := range values {
		entry := fmt.Sprint(key, ".", i)
		k.text(entry, &values[i])
		if values[i] == "" {
			k.fail(entry, "remove the entry", "%s has an empty entry", key[strings.LastIndexByte(key, '.')+1:])
		}
		check(entry, &values[i])
	}
}

func (k *checker) command(key string, c *Command, required bool) {
	k.text(key+".name", &c.Name)
	k.text(key+".run", &c.Run)
	if c.Run == "" && required {
		table, _, _ := strings.Cut(key, ".")
		k.fail(key+".run", `give it one: run = "..."`, "this [[%s]] has no command", table)
	}
	k.text(key+".dir", &c.Dir)
	if c.Dir != "" {
		k.inTree(key+".dir", &c.Dir)
	}
}

func (k *checker) setup(key string, s *Setup) {
	k.command(key, &s.Command, true)
	k.list(key+".inputs", s.Inputs, k.glob)
	k.list(key+".outputs", s.Outputs, func(key string, output *string) {
		k.glob(key, output)
		if strings.Trim(*output, "*./") == "" {
			k.fail(key, `name what the step makes, such as "node_modules"`, "the output %q is the whole tree", *output)
		}
	})
}

func (k *checker) service(key string, s *Service, earlier []Service) {
	k.image(key+".image", &s.Image)
	k.command(key, &s.Command, s.Image == "")
	k.text(key+".health", &s.Health)
	k.env(key+".env", s.Env)
	// The name becomes part of a variable, and of a container's name.
	if !spelledWith(s.Name, letters+digits+"-_") || len(s.Name) > 40 {
		k.fail(key+".name", `name it with up to 40 letters, digits, - and _, such as name = "db"`,
			"%.60q is not a service's name", s.Name)
	}
	if s.Port != 0 {
		k.port(key+".port", s.Port)
	}
	k.text(key+".port_env", &s.PortEnv)
	if s.PortEnv != "" {
		k.variable(key+".port_env", s.PortEnv)
		if s.Port == 0 {
			k.fail(key+".port_env", "give the service a port", "port_env is set, but there is no port to put in it")
		}
	}
	if len(s.Argv) > 0 && s.Image == "" {
		k.fail(key+".command", "use run for a service that has no image",
			"command replaces an image's own, and there is no image")
	}
	for _, other := range earlier {
		if other.PortVariable() == s.PortVariable() {
			k.fail(key+".name", "rename one of them", "there is already a service called %s", other.Name)
		}
		if s.Port != 0 && other.Port == s.Port {
			k.fail(key+".port", "give one of them another", "the service %s already has port %d", other.Name, s.Port)
		}
	}
}

func (k *checker) data(d *Data) {
	k.text("data.clone", &d.Clone)
	k.text("data.migrate", &d.Migrate)
	k.text("data.skew_check", &d.SkewCheck)
	k.text("data.reset", &d.Reset)
	if d.ResetBetweenRounds && d.Reset == "" {
		k.fail("data.reset_between_rounds", `add one: reset = "..."`,
			"reset_between_rounds is set, but there is no reset hook")
	}
}

func (k *checker) port(key string, port int) {
	if port < 1 || port > 65535 {
		k.fail(key, "choose one from 1 to 65535", "%d is not a port", port)
	}
}

func (k *checker) image(key string, image *string) {
	k.text(key, image)
	if *image != "" && !spelledWith(*image, letters+digits+"-_./:@") {
		k.fail(key, `write it like "node:22"`, "%.80q is not an image", *image)
	}
}

func (k *checker) host(key string, host *string) {
	*host = strings.ToLower(*host)
	if _, err := gate.ParseRule("Net(" + *host + ")"); err != nil {
		k.fail(key, `write it like "api.example.com:443" or "*.example.com:443"`, "%.80q is not a host", *host)
	}
}

func (k *checker) hostPath(key string, name *string) {
	if !filepath.IsAbs(*name) && *name != "~" && !strings.HasPrefix(*name, "~/") {
		k.fail(key, "start it with / or ~/", "%.80q is a relative path", *name)
	}
}

func (k *checker) inTree(key string, name *string) {
	if !filepath.IsLocal(*name) || strings.HasPrefix(*name, "~") || slices.Contains(strings.Split(*name, "/"), ".git") {
		k.fail(key, "write it relative to the top of the repository",
			"%.80q is not among the repository's files", *name)
	}
	*name = path.Clean(*name)
}

func (k *checker) glob(key string, pattern *string) {
	k.inTree(key, pattern)
	if !doublestar.ValidatePattern(*pattern) {
		k.fail(key, "close its bracket, or put a backslash before it", "%.80q is not a glob", *pattern)
	}
}

func (k *checker) carried(key string, pattern *string) {
	if slices.Contains(strings.Split(*pattern, "/"), "..") || strings.HasPrefix(*pattern, "~/") ||
		strings.Contains(*pattern, "\n") {
		k.fail(key, "carry copies ignored files of the checkout; for others, use read under [sandbox]",
			"%.80q is not in the repository", *pattern)
	}
	if rest, ok := strings.CutPrefix(*pattern, "./"); ok {
		*pattern = "/" + rest
	}
}

func (k *checker) secret(key string, name *string) {
	if strings.Contains(*name, "=") {
		k.fail(key, "write only the name: the value comes from the environment of whoever runs berth",
			"a secret has a value")
	}
	k.variable(key, *name)
	if len(caller.Pinned([]string{*name + "="})) > 0 {
		k.fail(key, "remove it", "%s cannot be a secret, because berth records it with each workspace", *name)
	}
}

func (k *checker) env(key string, env map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		value := env[name]
		k.variable(key+"."+name, name)
		k.text(key+"."+name, &value)
		env[name] = value
	}
}

func (k *checker) variable(key, name string) {
	if !spelledWith(name, letters+digits+"_") || strings.Contains(digits, cmp.Or(name, " ")[:1]) {
		k.fail(key, "use letters, digits and _, and no digit first", "%.60q is not a variable's name", name)
	}
}

const (
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits  = "0123456789"
)

func spelledWith(text, alphabet string) bool { return text != "" && strings.Trim(text, alphabet) == "" }
