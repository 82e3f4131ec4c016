package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox/egress"
	"allot.sh/allot/internal/sandbox/fault"
)

// The runtimes.
const (
	GVisor  = "gvisor"
	MicroVM = "microvm"
)

// DefaultPool has the workers, and takes the templates, that name no other.
const DefaultPool = "default"

// Template says what a sandbox runs. It is booted once, and never changes.
type Template struct {
	Name string `json:"name"`
	// Image is an OCI image. Without one, the root files come with the request.
	Image string `json:"image,omitempty"`
	// Command, if nil, is the image's. An empty one leaves a sandbox that only runs what it is told to.
	Command []string          `json:"command,omitzero"`
	Env     map[string]string `json:"env,omitempty"`
	Dir     string            `json:"dir,omitempty"`
	User    string            `json:"user,omitempty"`
	// Port is where the command serves HTTP, if it does.
	Port   int    `json:"port,omitempty"`
	Ready  Probe  `json:"ready,omitzero"`
	Limits Limits `json:"limits,omitzero"`
	Idle   Idle   `json:"idle,omitzero"`
	// SaveEvery is how often a sandbox that stays awake is saved. Read it through SaveInterval.
	SaveEvery Duration `json:"saveEvery,omitempty"`
	Runtime   string   `json:"runtime,omitempty"`
	Pool      string   `json:"pool,omitempty"`
	// Egress lists the destinations that the sandbox may reach: see egress.Parse.
	Egress []string `json:"egress,omitempty"`
	// AfterCopy is a command that runs whenever a sandbox starts as a copy, before its first request.
	AfterCopy []string `json:"afterCopy,omitempty"`
	// Containers are the helpers of the main container, which the fields above describe. All see its folder Shared.
	Containers []Container `json:"containers,omitempty"`
	Shared     string      `json:"shared,omitempty"`
	// Expiry is that of its sandboxes, unless their creation gives another.
	Expiry
}

// Probe says when a booting template is ready to be saved. With a Port and no
// Path or Command, that is when the port takes a connection.
type Probe struct {
	Path    string   `json:"path,omitempty"`
	Command []string `json:"command,omitempty"`
	Timeout Duration `json:"timeout,omitempty"`
}

// Limits bound one sandbox. Where it has helpers, CPU and Memory are those of its main container.
type Limits struct {
	CPU    resource.Quantity `json:"cpu,omitzero"`
	Memory resource.Quantity `json:"memory,omitzero"`
	// Disk bounds the files that it writes. Read it through Template.Disk.
	Disk resource.Quantity `json:"disk,omitzero"`
	GPUs int               `json:"gpus,omitempty"`
}

// Idle says how long after its last activity a sandbox takes each step down.
type Idle struct {
	Pause   Duration `json:"pause,omitempty"`
	Suspend Duration `json:"suspend,omitempty"`
	Store   Duration `json:"store,omitempty"`
}

// Duration is written as "90s" or "1h30m".
type Duration time.Duration

// MarshalJSON implements json.Marshaler.
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(d).String()) }

// UnmarshalJSON implements json.Unmarshaler.
func (d *Duration) UnmarshalJSON(text []byte) error {
	parsed, err := time.ParseDuration(strings.Trim(string(text), `"`))
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%.40s is not a positive duration such as 90s or 1h30m", text)
	}
	*d = Duration(parsed)
	return nil
}

// Disk returns the bytes of files that each sandbox may keep on disk. A microVM keeps its files in memory.
// Like SaveInterval, it has its default even for a template that was stored without one.
func (t Template) Disk() int64 {
	if t.Runtime == MicroVM {
		return 0
	}
	return cmp.Or(t.Limits.Disk.Value(), 4<<30)
}

// SaveInterval returns how often a sandbox that stays awake is saved.
func (t Template) SaveInterval() time.Duration {
	return cmp.Or(time.Duration(t.SaveEvery), 5*time.Minute)
}

// Complete fills in the defaults, and refuses a template that cannot be honoured.
func (t *Template) Complete() error {
	t.Runtime, t.Pool = cmp.Or(t.Runtime, GVisor), cmp.Or(t.Pool, DefaultPool)
	completeContainer(&t.Ready, &t.Limits.CPU, &t.Limits.Memory)
	if t.Limits.Disk.IsZero() {
		t.Limits.Disk = *resource.NewQuantity(t.Disk(), resource.BinarySI)
	}
	t.SaveEvery = Duration(t.SaveInterval())
	t.Idle.complete()
	if err := cmp.Or(CheckName("the name", t.Name), CheckName("the pool", t.Pool), t.AllContainers()[0].check(), t.checkLimits(), t.completeHelpers()); err != nil {
		return err
	}
	if err := CheckExpiry(t.Expiry); err != nil {
		return err
	}
	if _, err := egress.Parse(t.Egress); err != nil {
		return fault.Invalid.Errorf("egress: %v", err)
	}
	if t.Idle.Pause > t.Idle.Suspend || t.Idle.Suspend > t.Idle.Store {
		return fault.Invalid.Errorf("idle.pause, idle.suspend and idle.store all count from the last activity, so none may be less than the one before")
	}
	return nil
}

// complete chooses defaults that keep the steps in order around those that are given.
func (i *Idle) complete() {
	const second, minute = Duration(time.Second), Duration(time.Minute)
	i.Suspend = cmp.Or(i.Suspend, max(i.Pause, min(minute, cmp.Or(i.Store, minute))))
	i.Pause = cmp.Or(i.Pause, min(10*second, i.Suspend))
	i.Store = cmp.Or(i.Store, max(10*minute, i.Suspend))
}

func (t *Template) checkLimits() error {
	least, known := map[string]string{GVisor: "64Mi", MicroVM: "128Mi"}[t.Runtime]
	switch {
	case !known:
		return fault.Invalid.Errorf("runtime must be %s or %s, not %.40q", GVisor, MicroVM, t.Runtime)
	case t.Runtime == MicroVM && !t.Limits.Disk.IsZero():
		return fault.Invalid.Errorf("%s keeps files in memory, and so has no limits.disk: use %s", MicroVM, GVisor)
	case t.Runtime == GVisor && outside(t.Limits.Disk, "1Mi", "1Ti"):
		return fault.Invalid.Errorf("%s can enforce a limits.disk from 1Mi to 1Ti, not %s", t.Runtime, &t.Limits.Disk)
	case t.Limits.GPUs < 0:
		return fault.Invalid.Errorf("limits.gpus must not be negative")
	case t.Limits.GPUs > 0 && t.Runtime == MicroVM:
		return fault.Invalid.Errorf("%s cannot give a sandbox a GPU: use %s", MicroVM, GVisor)
	}
	return ContainerLimits{t.Limits.CPU, t.Limits.Memory}.check(t.Runtime, least)
}
