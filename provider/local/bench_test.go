package local_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/local"
)

// BenchmarkStart starts a guest, beside bubblewrap as a baseline.
func BenchmarkStart(b *testing.B) {
	for _, level := range []string{"namespaces", "landlock"} {
		b.Run(level, func(b *testing.B) {
			p := local.New(local.Options{})
			spec := provider.Spec{
				Place: provider.Place{Dir: gittest.Dir(b)}, Root: gittest.Dir(b), Home: gittest.Dir(b),
				Temp:    gittest.Dir(b),
				HostEnv: os.Environ(), Level: level,
			}
			for b.Loop() {
				instance, err := p.Provision(b.Context(), spec)
				if err != nil {
					b.Fatal(err)
				}
				b.StopTimer()
				_ = instance.Stream.Close()
				if err := p.Teardown(b.Context(), spec.Place, provider.Destroy); err != nil {
					b.Fatal(err)
				}
				b.StartTimer()
			}
		})
	}
	b.Run("bubblewrap", func(b *testing.B) {
		bwrap := need.Program(b, "bwrap")
		for b.Loop() {
			if err := exec.Command(bwrap, "--unshare-all", "--ro-bind", "/", "/", "sh",
				"-c", "true").Run(); err != nil {
				b.Fatal(err)
			}
		}
	})
}
