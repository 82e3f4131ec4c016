// Package link is how gateways and workers talk: JSON over TLS, with a certificate on each side.
package link

import (
	"cmp"
	"strings"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
)

// Paths on a gateway.
const (
	JoinPath      = "/v1/join"
	HeartbeatPath = "/v1/heartbeat"
	LeavePath     = "/v1/leave"
	ClaimPath     = "/v1/claim"
	ReportPath    = "/v1/report"
)

// Paths on a worker.
const (
	// BuildPath takes a TemplateHeader and a tar of its files, and answers with the Template, built.
	BuildPath = "/v1/build"
	// WakePath sends its header once the sandbox has room, and an Outcome once it runs.
	WakePath    = "/v1/wake"
	SuspendPath = "/v1/suspend"
	DropPath    = "/v1/drop"
)

// TemplateHeader is a Template in JSON.
const TemplateHeader = "Allot-Template"

// DisplaceHeader is Order.Displace for a build, with spaces between the IDs.
const DisplaceHeader = "Allot-Displace"

// TargetHeader, on any request to a worker, is "ID:PORT" and has the request passed to that sandbox.
const TargetHeader = "Allot-Target"

// Room is what sandboxes take of a worker while they are awake.
type Room struct {
	Memory int64 `json:"memory"`
	GPUs   int   `json:"gpus"`
}

// Holds reports whether need fits in r.
func (r Room) Holds(need Room) bool { return r.Memory >= need.Memory && r.GPUs >= need.GPUs }

// Plus returns r with n times other added.
func (r Room) Plus(n int, other Room) Room {
	return Room{r.Memory + int64(n)*other.Memory, r.GPUs + n*other.GPUs}
}

// Worker is one run of a worker. Its ID ends with its lease.
type Worker struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Address string `json:"address"`
	Pool    string `json:"pool"`
	// Runtimes has the version of each runtime. Only the version that saved a sandbox's memory is sure to restore it.
	Runtimes map[string]string `json:"runtimes"`
	Total    Room              `json:"total"`
	Free     Room              `json:"free"`
	Warm     int               `json:"warm,omitempty"` // frozen machines that it would stop for their room, which Free includes
	Draining bool              `json:"draining,omitempty"`
}

// Template is a template and what its boot left.
type Template struct {
	sandbox.Template
	ID      string `json:"id"`
	Version string `json:"version,omitempty"` // of the runtime
	// Root is the snapshot of its files, and Snapshot that of its memory. Both are empty until it is built.
	Root     string `json:"root,omitempty"`
	Snapshot string `json:"snapshot,omitempty"`
}

// Need returns the room that each of the template's sandboxes takes.
func (t Template) Need() Room { return Room{t.TotalMemory(), t.Limits.GPUs} }

// SnapshotID names a snapshot that a version of its runtime made.
func SnapshotID(template, name, version string) string { return template + "/" + name + "@" + version }

// MadeBy returns the version of the runtime that made a snapshot of the template, or of one of its sandboxes.
func (t Template) MadeBy(snapshot string) string {
	_, version, _ := strings.Cut(snapshot, "@")
	return cmp.Or(version, t.Version)
}

// Heartbeat renews a worker's lease.
type Heartbeat struct {
	Worker Worker `json:"worker"`
	// Holds has the IDs of the worker's sandboxes and templates.
	Holds []string `json:"holds,omitempty"`
	// Evicted has the snapshots of which it no longer has a copy.
	Evicted []string `json:"evicted,omitempty"`
}

// Lease answers a Heartbeat.
type Lease struct {
	// For is how long the worker may run its sandboxes, counted from when it asked.
	For time.Duration `json:"for"`
	// Deleted is the part of Heartbeat.Holds that no longer exists.
	Deleted []string `json:"deleted,omitempty"`
}

// Write identifies a change that a worker makes to a sandbox's record.
type Write struct {
	Sandbox string `json:"sandbox"`
	Worker  string `json:"worker"`
	// Serial grows with each write of a worker, so that one that arrives late is refused.
	Serial int64 `json:"serial"`
}

// Grant answers a claim: the worker now holds the sandbox.
type Grant struct {
	Name     string `json:"name"`
	Snapshot string `json:"snapshot"`
	Losses   int    `json:"losses,omitempty"` // so far
}

// Report tells of a sandbox that the worker holds. A state that is not held lets go of it.
type Report struct {
	Write
	State    sandbox.State `json:"state"`
	Snapshot string        `json:"snapshot,omitempty"` // newly in the store
	Loss     string        `json:"loss,omitempty"`     // why it went back to its snapshot
}

// Order tells a worker to wake, suspend or drop a sandbox.
type Order struct {
	Sandbox  string        `json:"sandbox"`
	Template Template      `json:"template,omitzero"`  // to wake
	Afresh   bool          `json:"afresh,omitempty"`   // to wake by a boot, with its files
	To       sandbox.State `json:"to,omitempty"`       // to suspend; Running only saves
	Snapshot string        `json:"snapshot,omitempty"` // its latest, whose copy goes to drop or if To is Stored
	// Displace has the IDs of busy sandboxes that the worker may suspend, in this order, if it has no other room for a wake-up.
	Displace []string `json:"displace,omitempty"`
}

// Outcome ends the answer to a wake-up.
type Outcome struct {
	Error *fault.Error `json:"error,omitempty"`
}
