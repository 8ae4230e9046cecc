package git

import (
	"context"
	"fmt"
	"strings"

	"github.com/berth/berth/internal/git/private/index"
)

// indexFlags are the paths that a State's IndexExtra marks. skipWorktree may
// hold whole directories.
type indexFlags struct {
	unmerged, intended, assumed, skipWorktree map[string]bool
}

func (r Repo) readIndexFlags(ctx context.Context, state State) (indexFlags, error) {
	flags := indexFlags{map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}}
	if state.IndexExtra == "" {
		return flags, nil
	}
	records, err := r.Shared().Fields(ctx, "cat-file", "blob", state.IndexExtra+":"+index.ExtraFile)
	for _, record := range records {
		var (
			mode, id string
			bits     uint32
		)
		meta, name, _ := strings.Cut(record, "\t")
		if _, err := fmt.Sscanf(meta, "%s %s %x", &mode, &id, &bits); err != nil {
			return flags, err
		}
		for bit, set := range map[uint32]map[string]bool{3 << 28: flags.unmerged, 0x2000: flags.intended, 1 << 31: flags.assumed, 0x4000: flags.skipWorktree} {
			if bits&bit != 0 {
				set[strings.TrimSuffix(name, "/")] = true
			}
		}
	}
	return flags, err
}
