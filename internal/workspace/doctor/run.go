package doctor

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/provider"
)

// Run examines the local provider under the operator's present settings.
func Run(ctx context.Context, m *workspace.Manager, req api.DoctorRequest) (api.Diagnosis, error) {
	cfg, err := m.Settings.Current()
	if err != nil {
		return api.Diagnosis{}, err
	}
	local, err := m.Provider(provider.Local)
	if err != nil {
		return api.Diagnosis{}, err
	}
	return examine(ctx, local, m.Dirs.Site(), cfg, req)
}
