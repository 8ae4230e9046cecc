package httpapi

import (
	"strconv"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
)

func (s *Server) eventRoutes() {
	watch(s, route{"GET /events", reader, "listEvents", "Read or follow the event log"}, (*berth.Runtime).Events,
		&cursor[api.Event]{param: "after", of: func(e api.Event) string { return strconv.FormatInt(e.Seq, 10) }})
}
