package wire

import "github.com/berth/berth/api"

// ProcessLoad measures what all commands use.
const ProcessLoad Method[None, api.Load] = "process.load"
