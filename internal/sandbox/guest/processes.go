package guest

import (
	"crypto/rand"
	"strings"
	"time"
)

// Limits on the processes that users start.
const (
	// MaxOutput is how much of a process's latest output is kept.
	MaxOutput = 1 << 20
	// MaxInput bounds one piece of input.
	MaxInput = 1 << 20
)

// Exec asks for a command to be run. A relative Dir starts at the user's home.
type Exec struct {
	Process
	Stdin []byte `json:"stdin,omitempty"`
	// OpenStdin leaves the input open for more. That of a terminal always is.
	OpenStdin bool `json:"openStdin,omitempty"`
	// Terminal gives the process one, and then all its output is Stdout.
	Terminal *Size `json:"terminal,omitempty"`
	// Tag is for the caller to know the process by.
	Tag string `json:"tag,omitempty"`
	// TimeoutMillis, if set, has the process and its group killed unless it has ended by then.
	TimeoutMillis int64 `json:"timeoutMillis,omitempty"`
}

// HiddenParameter, in the query of an Exec, names the variables that its Status leaves out, with = between them.
const HiddenParameter = "hidden"

// Size is that of a terminal. What is 0 is as in 24 rows of 80.
type Size struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Status describes a process that a user started. Its Process is as the Exec gave it, and so is its Terminal.
type Status struct {
	// ID, unlike PID, is never used again. Calls take either.
	ID  string `json:"id"`
	PID int    `json:"pid"`
	Process
	Terminal *Size     `json:"terminal,omitempty"`
	Tag      string    `json:"tag,omitempty"`
	Started  time.Time `json:"started"`
	// Output is how many bytes it has written, to both streams together.
	Output int64 `json:"output"`
	// ExitCode is set once it has ended, and Signal if one ended it.
	ExitCode *int `json:"exitCode,omitempty"`
	Signal   int  `json:"signal,omitempty"`
}

// Event is a line of a process's output. It has one of Process, Stdout, Stderr, Dropped and ExitCode.
type Event struct {
	// Process is in the first, for a reader that has a name.
	Process *Status `json:"process,omitempty"`
	Stdout  []byte  `json:"stdout,omitempty"`
	Stderr  []byte  `json:"stderr,omitempty"`
	// Dropped is how many bytes belong here, and are no longer kept.
	Dropped int64 `json:"dropped,omitempty"`
	// Offset is where to attach for what follows this event. The last has none.
	Offset int64 `json:"offset,omitempty"`
	// ExitCode is in the last. After a Signal it is 128 more than that.
	ExitCode *int `json:"exitCode,omitempty"`
	Signal   int  `json:"signal,omitempty"`
}

// End is the offset of whatever a process writes next.
const End = -1

// Receipt says that a reader has all the output before an offset.
type Receipt struct {
	Reader string `json:"reader"`
	Offset int64  `json:"offset"`
}

// Kill asks for a signal, by its number on Linux, to be sent to a process and its group.
type Kill struct {
	Signal int `json:"signal"`
}

// Activity tells the worker whether anything that a user started is alive.
type Activity struct {
	Busy bool `json:"busy"`
}

// List is the answer to a call for processes or files.
type List[T any] struct {
	Items []T `json:"items"`
}

// NewID returns an id for a process or a watch. It cannot be taken for a PID.
func NewID() string { return "p" + strings.ToLower(rand.Text()[:9]) }
