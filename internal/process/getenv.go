package process

import "github.com/berth/berth/internal/base/caller"

// Getenv returns a variable that every command starts with.
func (s *Supervisor) Getenv(name string) string { return caller.Environ(s.env()).Get(name) }
