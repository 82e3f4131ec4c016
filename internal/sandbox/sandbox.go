// Package sandbox holds the words that all parts of the sandbox service share.
//
//	client ──▶ gateway ──▶ worker ──▶ machine (gvisor or microvm, in a cell) ──▶ guest
//	              │           │
//	           records     snapshot store
//
// The gateway authenticates, routes and parks. A worker claims a sandbox before
// it runs it, and steps it down as it idles. The records are the only truth about
// who holds a sandbox, and which snapshot is its latest.
package sandbox

import (
	"crypto/rand"
	"regexp"
	"strings"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
)

// State says how deeply a sandbox sleeps.
type State string

// The states, from the lightest sleep to the deepest.
const (
	Running State = "running"
	Paused  State = "paused" // frozen in memory
	Saving  State = "saving" // its only snapshot is on a worker, on its way to the store
	Local   State = "local"  // in the store, with a copy on a worker
	Stored  State = "stored" // in the store only
)

// Awake reports whether the sandbox is in a worker's memory.
func (s State) Awake() bool { return s == Running || s == Paused }

// Held reports whether one worker has state that the store lacks. No other may then run the sandbox.
func (s State) Held() bool { return s.Awake() || s == Saving }

// Sandbox is one stateful container, as the API shows it.
type Sandbox struct {
	Name     string    `json:"name"`
	Template string    `json:"template"`
	State    State     `json:"state"`
	Worker   string    `json:"worker,omitempty"`
	Created  time.Time `json:"created"`
	// Losses counts the times that the sandbox lost something without being asked.
	Losses   int    `json:"losses,omitempty"`
	LastLoss string `json:"lastLoss,omitempty"`

	Metadata map[string]string `json:"metadata,omitempty"`
	// Expires is when its lifetime ends, and OnExpiry what happens then.
	Expires   time.Time `json:"expires,omitzero"`
	OnExpiry  Ending    `json:"onExpiry,omitempty"`
	MaxUnused Duration  `json:"maxUnused,omitempty"`
	// Deadline is when the operator's maximum lifetime has it deleted, whatever its expiry.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Suspension asks for a sandbox to sleep at least so deeply: Paused, Local (the default) or Stored.
type Suspension struct {
	To State `json:"to,omitempty"`
}

// List is a page of results.
type List[T any] struct {
	Items []T `json:"items"`
	// Next, if set, is the value of "after" that gives the next page.
	Next string `json:"next,omitempty"`
}

// LossesHeader, on a response from a sandbox, repeats Sandbox.Losses unless that is zero.
// On a request to a worker, it is how many losses the user has been told of.
const LossesHeader = "Allot-Losses"

var namePattern = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// CheckName refuses a name that is not a DNS label.
func CheckName(what, name string) error {
	if !namePattern.MatchString(name) {
		return fault.Invalid.Errorf("%s %.80q must be 1 to 63 lower-case letters, digits and inner hyphens", what, name)
	}
	return nil
}

// NewID returns an identifier that is never used twice, as names are.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }
