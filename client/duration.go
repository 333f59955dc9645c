package client

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// A Duration is a string in JSON, such as "90s", "1h30m" or "7d".
type Duration time.Duration

// Wait returns d for a request's Wait field, where nil means the verb's default.
func Wait(d time.Duration) *Duration { return (*Duration)(&d) }

// String returns d as UnmarshalText reads it.
func (d Duration) String() string {
	if std := time.Duration(d); std <= 0 || std%day != 0 {
		return std.String()
	}
	return strconv.FormatInt(int64(time.Duration(d)/day), 10) + "d"
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what time.ParseDuration does, after an optional whole
// number of days. A Duration is never negative.
func (d *Duration) UnmarshalText(text []byte) error {
	wrong := errors.New(`expected a duration such as "90s", "1h30m" or "7d"`)
	var total time.Duration
	count, rest, hasDays := strings.Cut(string(text), "d")
	if hasDays {
		days, err := strconv.ParseUint(count, 10, 16)
		if err != nil {
			return wrong
		}
		total = time.Duration(days) * day
	} else {
		rest = count
	}
	if rest != "" || !hasDays {
		more, err := time.ParseDuration(rest)
		if err != nil || more < 0 || more > math.MaxInt64-total {
			return wrong
		}
		total += more
	}
	*d = Duration(total)
	return nil
}
