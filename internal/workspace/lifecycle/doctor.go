package lifecycle

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/doctor"
)

// Doctor examines the local provider under the operator's present settings.
func (m *Manager) Doctor(ctx context.Context, req api.DoctorRequest) (api.Diagnosis, error) {
	cfg, err := m.Config()
	if err != nil {
		return api.Diagnosis{}, err
	}
	local, err := m.provider("local")
	if err != nil {
		return api.Diagnosis{}, err
	}
	return doctor.Examine(ctx, local, m.site(), cfg, req)
}
