package docker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/moby/moby/api/types/registry"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

// This file reads the docker command's own settings, for the caller and not for
// this process.

const defaultHost = "unix:///var/run/docker.sock"

// address is how to reach an engine.
type address struct {
	Host string `json:"host"`
	// Certificates is the directory of ca.pem, cert.pem and key.pem, for TLS.
	Certificates string `json:"certificates,omitempty"`
}

// settings is config.json.
type settings struct {
	CurrentContext string                         `json:"currentContext"`
	Auths          map[string]registry.AuthConfig `json:"auths"`
	CredsStore     string                         `json:"credsStore"`
	CredHelpers    map[string]string              `json:"credHelpers"`
}

func settingsDir(env caller.Environ) string {
	return cmp.Or(env.Get("DOCKER_CONFIG"), filepath.Join(cmp.Or(env.Get("HOME"), "/"), ".docker"))
}

// readJSON leaves into as it is if the file is absent or empty.
func readJSON[T any](file string, into *T) error {
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if err != nil || len(text) == 0 {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fault.New(fault.Invalid, "%s cannot be read: %w", file, err).WithHint("repair or delete it")
	}
	return nil
}

// locate finds the engine: the given one, DOCKER_HOST, or the current context's.
func locate(host string, env caller.Environ) (address, error) {
	dir := settingsDir(env)
	host = strings.TrimSpace(cmp.Or(host, env.Get("DOCKER_HOST")))
	if host != "" {
		if env.Get("DOCKER_TLS_VERIFY") != "" && strings.HasPrefix(host, "tcp://") {
			return address{host, cmp.Or(env.Get("DOCKER_CERT_PATH"), dir)}, nil
		}
		return address{Host: host}, nil
	}
	var s settings
	if err := readJSON(filepath.Join(dir, "config.json"), &s); err != nil {
		return address{}, err
	}
	name := cmp.Or(env.Get("DOCKER_CONTEXT"), s.CurrentContext, "default")
	if name == "default" {
		return address{Host: defaultHost}, nil
	}
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	if err := readJSON(filepath.Join(dir, "contexts", "meta", id, "meta.json"), &meta); err != nil {
		return address{}, err
	}
	found := address{Host: meta.Endpoints.Docker.Host}
	if found.Host == "" {
		return address{}, fault.New(fault.SandboxUnavailable, "there is no Docker context %q in %s", name, dir).
			WithHint("choose one from docker context ls, or set DOCKER_HOST")
	}
	if certificates := filepath.Join(dir, "contexts", "tls", id, "docker"); exists(certificates) {
		found.Certificates = certificates
	}
	return found, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// credentials are what docker login has kept for a registry. Without any, a
// pull is anonymous, and the registry says so if that is not enough.
func credentials(ctx context.Context, env caller.Environ, domain string) registry.AuthConfig {
	server := domain
	if domain == "docker.io" {
		server = "https://index.docker.io/v1/"
	}
	var s settings
	_ = readJSON(filepath.Join(settingsDir(env), "config.json"), &s)
	if helper := cmp.Or(s.CredHelpers[server], s.CredsStore); helper != "" {
		return askHelper(ctx, env, "docker-credential-"+helper, server)
	}
	auth := cmp.Or(s.Auths[server], s.Auths["https://"+server])
	if pair, err := base64.StdEncoding.DecodeString(auth.Auth); err == nil && auth.Auth != "" {
		auth.Username, auth.Password, _ = strings.Cut(string(pair), ":")
	}
	auth.Auth, auth.ServerAddress = "", server
	return auth
}

func askHelper(ctx context.Context, env caller.Environ, program, server string) registry.AuthConfig {
	var answer struct{ Username, Secret string }
	for _, dir := range filepath.SplitList(env.Get("PATH")) {
		if path := filepath.Join(dir, program); filepath.IsAbs(path) && exists(path) {
			cmd := exec.CommandContext(ctx, path, "get")
			cmd.Env, cmd.Stdin = env, strings.NewReader(server)
			if out, err := cmd.Output(); err == nil {
				_ = json.Unmarshal(out, &answer)
			}
			break
		}
	}
	if answer.Username == "<token>" {
		return registry.AuthConfig{IdentityToken: answer.Secret, ServerAddress: server}
	}
	return registry.AuthConfig{Username: answer.Username, Password: answer.Secret, ServerAddress: server}
}
