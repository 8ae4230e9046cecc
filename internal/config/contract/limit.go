package contract

import (
	"errors"
	"time"

	"github.com/berth/berth/internal/config/tomlfile"
)

// Limit is a step's time limit. Zero means that none was written.
type Limit time.Duration

// UnmarshalText refuses zero, which a reader would take for no limit.
func (l *Limit) UnmarshalText(text []byte) error {
	var d tomlfile.Duration
	if err := d.UnmarshalText(text); err != nil {
		return err
	}
	if d == 0 {
		return errors.New("every step has a time limit, so it cannot be zero")
	}
	*l = Limit(d)
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (l Limit) MarshalText() ([]byte, error) { return []byte(time.Duration(l).String()), nil }

// Or returns the limit, or a default where none was written.
func (l Limit) Or(usual time.Duration) time.Duration {
	if l == 0 {
		return usual
	}
	return time.Duration(l)
}
