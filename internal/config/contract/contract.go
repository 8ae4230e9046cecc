// Package contract reads berth.toml, in which a repository says what makes a
// workspace ready. docs/contract.md describes the file.
//
// A workspace's record pins a [Contract] as JSON, so the JSON names are a
// stored format.
package contract

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config/tomlfile"
)

// FileName is the contract's name, at the top of a checkout.
const FileName = "berth.toml"

// Contract is a checked berth.toml. The zero value stands for none.
type Contract struct {
	// Carry has gitignore syntax.
	Carry           []string          `toml:"carry" json:"carry,omitempty"`
	Secrets         []string          `toml:"secrets" json:"secrets,omitempty"`
	SetupSecrets    []string          `toml:"setup_secrets" json:"setup_secrets,omitempty"`
	Validate        []string          `toml:"validate" json:"validate,omitempty"`
	ValidateTimeout Limit             `toml:"validate_timeout" json:"validate_timeout,omitempty"`
	Env             map[string]string `toml:"env" json:"env,omitempty"`
	Setup           []Setup           `toml:"setup" json:"setup,omitempty"`
	Services        []Service         `toml:"service" json:"services,omitempty"`
	Data            Data              `toml:"data" json:"data,omitzero"`
	Checks          []Command         `toml:"check" json:"checks,omitempty"`
	Sandbox         Sandbox           `toml:"sandbox" json:"sandbox,omitzero"`
	Container       Container         `toml:"container" json:"container,omitzero"`
	// Inferred is true for a contract that no file holds.
	Inferred bool `toml:"-" json:"inferred,omitempty"`
}

// Command is a line for sh.
type Command struct {
	Name string `toml:"name" json:"name,omitempty"`
	Run  string `toml:"run" json:"run,omitempty"`
	// Dir is relative to the top of the tree.
	Dir     string `toml:"dir" json:"dir,omitempty"`
	Timeout Limit  `toml:"timeout" json:"timeout,omitempty"`
}

// Setup is a command that prepares the tree.
type Setup struct {
	Command
	// Inputs and Outputs are globs, relative to the top of the tree.
	Inputs  []string `toml:"inputs" json:"inputs,omitempty"`
	Outputs []string `toml:"outputs" json:"outputs,omitempty"`
}

// Cacheable reports whether the step says both what it reads and what it makes.
func (s Setup) Cacheable() bool { return len(s.Inputs) > 0 && len(s.Outputs) > 0 }

// Service is a command that keeps running. Its Timeout bounds the wait until
// it is healthy.
type Service struct {
	Command
	Port int `toml:"port" json:"port,omitempty"`
	// PortEnv is a variable that tells every command the service's port.
	PortEnv   string            `toml:"port_env" json:"port_env,omitempty"`
	Health    string            `toml:"health" json:"health,omitempty"`
	AfterData bool              `toml:"after_data" json:"after_data,omitempty"`
	Env       map[string]string `toml:"env" json:"env,omitempty"`
	// Image runs in place of Run on a provider that has images, with Argv in
	// place of its own command if that is set.
	Image string   `toml:"image" json:"image,omitempty"`
	Argv  []string `toml:"command" json:"command,omitempty"`
}

// PortVariable is the variable that always holds the service's port.
func (s Service) PortVariable() string {
	return "BERTH_PORT_" + strings.ToUpper(strings.ReplaceAll(s.Name, "-", "_"))
}

// Data is the hooks that give a workspace data of its own.
type Data struct {
	Clone              string `toml:"clone" json:"clone,omitempty"`
	Migrate            string `toml:"migrate" json:"migrate,omitempty"`
	SkewCheck          string `toml:"skew_check" json:"skew_check,omitempty"`
	Reset              string `toml:"reset" json:"reset,omitempty"`
	ResetBetweenRounds bool   `toml:"reset_between_rounds" json:"reset_between_rounds,omitempty"`
	Timeout            Limit  `toml:"timeout" json:"timeout,omitempty"`
}

// Sandbox is what the repository asks for beyond the ordinary sandbox.
type Sandbox struct {
	Hosts     []string `toml:"hosts" json:"hosts,omitempty"`
	HostPorts []int    `toml:"host_ports" json:"host_ports,omitempty"`
	Read      []string `toml:"read" json:"read,omitempty"`
	Write     []string `toml:"write" json:"write,omitempty"`
}

// Container is for providers that run images.
type Container struct {
	Image string `toml:"image" json:"image,omitempty"`
}

// Parse decodes and checks a contract. Its errors name the file and the line.
func Parse(f tomlfile.File) (Contract, error) {
	var c Contract
	if err := f.Decode(&c); err != nil {
		return Contract{}, err
	}
	if err := c.check(f); err != nil {
		return Contract{}, err
	}
	return c, nil
}

// Digest identifies what the contract says, however it was spelled. It is empty
// for none.
func (c Contract) Digest() string {
	if reflect.ValueOf(c).IsZero() {
		return ""
	}
	text, _ := json.Marshal(c) // it holds only text, numbers and booleans
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}

// Asks returns what needs the operator's trust, with paths as they were written.
func (c Contract) Asks() api.Access {
	s := c.Sandbox
	secrets := slices.Concat(c.Secrets, c.SetupSecrets)
	return api.Access{Secrets: secrets, Hosts: s.Hosts, HostPorts: s.HostPorts, Read: s.Read, Write: s.Write}
}

// Outputs returns the outputs of every set-up step, beneath a directory.
func (c Contract) Outputs(dir string) []string {
	return c.outputs(dir, func(Setup) bool { return true })
}

// CachedOutputs is [Contract.Outputs] for the steps that are cacheable.
func (c Contract) CachedOutputs(dir string) []string { return c.outputs(dir, Setup.Cacheable) }

func (c Contract) outputs(dir string, of func(Setup) bool) (outputs []string) {
	for _, step := range c.Setup {
		for _, output := range step.Outputs {
			if of(step) {
				outputs = append(outputs, path.Join(dir, output))
			}
		}
	}
	return outputs
}
