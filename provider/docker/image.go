package docker

import (
	"context"
	"fmt"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

// image describes an image, after pulling it if the engine lacks it.
func (l *launch) image(ctx context.Context, name string) (none image.InspectResponse, _ error) {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return none, fault.New(fault.Invalid, "%q is not an image's name: %w", name, err).
			WithHint(`write it like "node:22"`)
	}
	found, err := l.ImageInspect(ctx, name)
	if !errdefs.IsNotFound(err) {
		return found.InspectResponse, err
	}
	err = l.pull(ctx, name, reference.Domain(named))
	if ctx.Err() != nil {
		return none, ctx.Err()
	} else if err != nil {
		return none, fault.New(fault.SandboxUnavailable, "the image %s cannot be pulled: %w", name, err).
			WithHint("check its name, and docker login if it is private; or build it under that name")
	}
	found, err = l.ImageInspect(ctx, name)
	return found.InspectResponse, err
}

func (l *launch) pull(ctx context.Context, name, domain string) error {
	l.spec.Progress("pulling " + name)
	auth, err := authconfig.Encode(credentials(ctx, caller.Env(ctx), domain))
	if err != nil {
		return err
	}
	pulling, err := l.ImagePull(ctx, name, client.ImagePullOptions{RegistryAuth: auth})
	if err != nil {
		return err
	}
	defer pulling.Close()
	var told time.Time
	all := layers{}
	for message, err := range pulling.JSONMessages(ctx) {
		if err != nil {
			return err
		} else if message.Error != nil {
			return message.Error
		}
		if all.note(message) && time.Since(told) > 500*time.Millisecond {
			told = time.Now()
			l.spec.Progress(fmt.Sprintf("pulling %s: %s", name, all))
		}
	}
	return nil
}

// layers is how far each download has got. A layer's size is known only once it
// has begun, so the total grows.
type layers map[string]jsonstream.Progress

// note reports whether the message was about a download.
func (l layers) note(m jsonstream.Message) bool {
	switch {
	case m.Status == "Downloading" && m.Progress != nil:
		l[m.ID] = *m.Progress
	case m.Status == "Download complete":
		l[m.ID] = jsonstream.Progress{Current: l[m.ID].Total, Total: l[m.ID].Total}
	default:
		return false
	}
	return true
}

func (l layers) String() string {
	var current, total int64
	for _, layer := range l {
		current, total = current+layer.Current, total+max(layer.Total, layer.Current)
	}
	return fmt.Sprintf("%.1f of %.1f MB", float64(current)/1e6, float64(total)/1e6)
}
