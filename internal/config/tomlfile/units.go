package tomlfile

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Duration is a length of time, written like "90s", "1h30m" or "7d".
type Duration time.Duration

const day = 24 * time.Hour

// UnmarshalText refuses a negative duration, and a number other than zero that
// has no unit.
func (d *Duration) UnmarshalText(text []byte) error {
	written := strings.ReplaceAll(string(text), " ", "")
	parsed, err := time.ParseDuration(written)
	if count, ok := strings.CutSuffix(written, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		parsed = time.Duration(days) * day
	}
	if err != nil || parsed < 0 {
		return fmt.Errorf(`%.40q is not a duration such as "30s", "10m", "12h" or "7d"`, text)
	}
	*d = Duration(parsed)
	return nil
}

func (d Duration) String() string {
	if d > 0 && time.Duration(d)%day == 0 {
		return fmt.Sprintf("%dd", time.Duration(d)/day)
	}
	return time.Duration(d).String()
}

// Size is a number of bytes, written as a number or like "100MB" or "2GiB".
type Size int64

// UnmarshalText reads kB, MB and so on as powers of 1000, and KiB, MiB and so
// on as powers of 1024.
func (s *Size) UnmarshalText(text []byte) error {
	parsed, err := humanize.ParseBytes(strings.TrimSpace(string(text)))
	// The library drops commas, and so would read "1,5GB" as 15 GB.
	if err != nil || parsed > math.MaxInt64 || bytes.ContainsRune(text, ',') {
		return fmt.Errorf(`%.40q is not a size such as "500MB" or "2GiB"`, text)
	}
	*s = Size(parsed)
	return nil
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }
