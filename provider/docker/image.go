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
func (e *engine) image(ctx context.Context, name string, progress func(string)) (image.InspectResponse, error) {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return image.InspectResponse{}, fault.New(fault.Invalid, "%q is not an image's name: %w", name, err).
			WithHint(`write it like "node:22"`)
	}
	found, err := e.ImageInspect(ctx, name)
	if errdefs.IsNotFound(err) {
		if err := e.pull(ctx, name, reference.Domain(named), progress); ctx.Err() != nil {
			return image.InspectResponse{}, ctx.Err()
		} else if err != nil {
			return image.InspectResponse{}, fault.New(fault.SandboxUnavailable, "the image %s cannot be pulled: %w",
				name, err).
				WithHint("check its name, and docker login if it is private; or build it under that name")
		}
		found, err = e.ImageInspect(ctx, name)
	}
	return found.InspectResponse, err
}

func (e *engine) pull(ctx context.Context, name, domain string, progress func(string)) error {
	progress("pulling " + name)
	auth, err := authconfig.Encode(credentials(ctx, caller.Env(ctx), domain))
	if err != nil {
		return err
	}
	pulling, err := e.ImagePull(ctx, name, client.ImagePullOptions{RegistryAuth: auth})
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
			progress(fmt.Sprintf("pulling %s: %s", name, all))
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
