package sandbox

import (
	"time"

	"allot.sh/allot/internal/sandbox/fault"
)

// Ending is what happens to a sandbox when its lifetime is over.
type Ending string

// The endings.
const (
	Delete  Ending = "delete"
	Suspend Ending = "suspend" // its next request wakes it as usual
)

// longestLifetime keeps every time of expiry far from overflow.
const longestLifetime = Duration(10 * 365 * 24 * time.Hour)

// Expiry says when a sandbox ends by itself. With the zero value it never does.
type Expiry struct {
	// Lifetime counts from the sandbox's creation, or from when its expiry is changed.
	Lifetime Duration `json:"lifetime,omitempty"`
	// OnExpiry follows the lifetime. The default is Delete.
	OnExpiry Ending `json:"onExpiry,omitempty"`
	// MaxUnused has the sandbox deleted once it has not run for so long.
	MaxUnused Duration `json:"maxUnused,omitempty"`
}

// CheckExpiry refuses an expiry that cannot be honoured.
func CheckExpiry(e Expiry) error {
	switch {
	case e.OnExpiry != "" && e.OnExpiry != Delete && e.OnExpiry != Suspend:
		return fault.Invalid.Errorf("onExpiry must be %s or %s, not %.40q", Delete, Suspend, e.OnExpiry)
	case e.OnExpiry != "" && e.Lifetime == 0:
		return fault.Invalid.Errorf("onExpiry needs a lifetime")
	case min(e.Lifetime, e.MaxUnused) < 0 || max(e.Lifetime, e.MaxUnused) > longestLifetime:
		return fault.Invalid.Errorf("lifetime and maxUnused must be positive, and at most ten years")
	}
	return nil
}
