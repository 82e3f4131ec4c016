package nodeagent

import (
	"errors"
	"fmt"
	"time"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/nodeagent/mps"
)

// mpsPatience is how long the MPS daemon may take to start or restart before the node goes on without it.
const mpsPatience = 30 * time.Second

// offer is what the node can do for fractions just now.
type offer struct {
	level api.GPUEnforcement
	// mps says that the daemon runs.
	mps bool
	// noDriver and noMPS say why each cannot be had.
	noDriver, noMPS error
	// wait says why no fraction may start yet.
	wait error
}

func (o *offer) String() string {
	switch {
	case o.level == api.EnforcedByNone:
		return fmt.Sprintf("Nothing enforces GPU memory: %v, and %v", o.noDriver, o.noMPS)
	case o.level == api.EnforcedByMPS:
		return fmt.Sprintf("MPS enforces GPU memory, for each process: %v", o.noDriver)
	case !o.mps:
		return fmt.Sprintf("The driver enforces GPU memory, but borrowed memory is not taken back and sm-sharing is refused: %v", o.noMPS)
	}
	return "The driver enforces GPU memory"
}

// assessor tries the driver once, since it cannot change while its library is loaded.
type assessor struct {
	Host
	noDriver error
	mpsSeen  time.Time
}

func newAssessor(h Host, now time.Time) *assessor {
	return &assessor{Host: h, noDriver: h.ProbeDriver(), mpsSeen: now}
}

func (s *assessor) assess(now time.Time) *offer {
	o := &offer{level: api.EnforcedByNone, noDriver: s.noDriver}
	switch {
	case s.MPS == "":
		o.noMPS = errors.New("MPS is turned off")
	case mps.Running(s.MPS):
		o.level, o.mps, s.mpsSeen = api.EnforcedByMPS, true, now
	default:
		o.noMPS = errors.New("the MPS daemon is not running")
		if now.Sub(s.mpsSeen) < mpsPatience {
			o.wait = o.noMPS
		}
	}
	if s.noDriver == nil {
		o.level = api.EnforcedByDriver
	}
	if len(s.Driver.Devices()) == 0 {
		o.wait = errNoGPU
	}
	return o
}
