// Package container is what the Docker and Kubernetes providers share, and
// another provider can do without. The rest is in package guest.
package container

import (
	"cmp"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/provider"
)

// Flags for the end of a guest's command line, where the connection to it can
// break. With ListenFlag it serves a resumable stream on a socket. With
// BridgeFlag, in the same container, it is one connection of that stream.
const (
	ListenFlag = "--listen"
	BridgeFlag = "--bridge"
)

// A sidecar's output is its last LogLines lines, in at most LogBytes.
const (
	LogLines = "40"
	LogBytes = 8 << 10
)

// OutOfMemory ends the output of a sidecar that was killed for that.
const OutOfMemory = "it ran out of memory; see limits.memory in config.toml\n"

// InstallationLabel selects all that one installation has made.
const InstallationLabel = "berth.installation"

const (
	tenantLabel    = "berth.tenant"
	workspaceLabel = "berth.workspace"
)

// Labels mark an engine's objects as a workspace's, for garbage collection.
func Labels(at provider.Place) map[string]string {
	return map[string]string{InstallationLabel: at.Installation, tenantLabel: at.Tenant, workspaceLabel: at.Workspace}
}

// PlaceOf is the inverse of [Labels].
func PlaceOf(labels map[string]string) provider.Place {
	return provider.Place{
		Installation: labels[InstallationLabel], Tenant: labels[tenantLabel], Workspace: labels[workspaceLabel],
	}
}

// Accept refuses a spec that no container can satisfy. It returns any other
// with its Image and Progress set, and without a MountAt that is taken. kind names the provider.
func Accept(kind string, spec provider.Spec, defaultImage string) (provider.Spec, error) {
	spec.Image = cmp.Or(spec.Image, defaultImage)
	if spec.Progress == nil {
		spec.Progress = func(string) {}
	}
	for _, path := range slices.Concat([]string{spec.Dir}, spec.Read, spec.Write) {
		if spec.MountAt != "" && (subpath.Within(spec.MountAt, path) || subpath.Within(path, spec.MountAt)) {
			spec.MountAt = ""
		}
	}
	switch {
	case spec.Visitor:
		return spec, fault.New(fault.Unsupported, "the %s provider cannot show the host's paths to one command", kind).
			WithHint("copy the files into the workspace")
	case spec.Level != "" && spec.Level != sandbox.Container:
		return spec, fault.New(fault.SandboxUnavailable,
			"the %s provider has the %s sandbox, not %s", kind, sandbox.Container, spec.Level).
			WithHint("use --provider local, or do not demand a level " +
				"(--sandbox, BERTH_SANDBOX, sandbox.require in config.toml)")
	case spec.Image == "":
		return spec, fault.New(fault.Invalid, "the %s provider needs an image, and none is named", kind).
			WithHint("add this to berth.toml, or to config.toml for every repository:\n" +
				"[container]\nimage = \"debian:12\"")
	}
	return spec, nil
}
