package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox/egress"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/machine"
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

// Limits bound one sandbox.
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
	t.Ready.Timeout = cmp.Or(t.Ready.Timeout, Duration(2*time.Minute))
	if t.Limits.CPU.IsZero() {
		t.Limits.CPU = resource.MustParse("1")
	}
	if t.Limits.Memory.IsZero() {
		t.Limits.Memory = resource.MustParse("512Mi")
	}
	if t.Limits.Disk.IsZero() {
		t.Limits.Disk = *resource.NewQuantity(t.Disk(), resource.BinarySI)
	}
	t.SaveEvery = Duration(t.SaveInterval())
	t.Idle.complete()
	if err := cmp.Or(CheckName("the name", t.Name), CheckName("the pool", t.Pool), t.checkProcess(), t.checkLimits()); err != nil {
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

func (t *Template) checkProcess() error {
	for name, value := range t.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return fault.Invalid.Errorf("env: %.80q is not a valid variable", name)
		}
	}
	switch {
	case t.Port < 0 || t.Port > 65535 || t.Port == machine.GuestPort:
		return fault.Invalid.Errorf("port must be from 1 to 65535, and not %d", machine.GuestPort)
	case t.Dir != "" && !path.IsAbs(t.Dir):
		return fault.Invalid.Errorf("dir must be an absolute path")
	case t.Ready.Path != "" && (t.Port == 0 || t.Ready.Path[0] != '/'):
		return fault.Invalid.Errorf("ready.path needs a port, and must begin with /")
	case t.Ready.Path != "" && len(t.Ready.Command) > 0:
		return fault.Invalid.Errorf("give ready.path or ready.command, not both")
	case t.Ready.Timeout > Duration(30*time.Minute):
		return fault.Invalid.Errorf("ready.timeout must be at most 30m")
	}
	return nil
}

func (t *Template) checkLimits() error {
	least, known := map[string]string{GVisor: "64Mi", MicroVM: "128Mi"}[t.Runtime]
	outside := func(q resource.Quantity, low, high string) bool {
		return q.Cmp(resource.MustParse(low)) < 0 || q.Cmp(resource.MustParse(high)) > 0
	}
	switch {
	case !known:
		return fault.Invalid.Errorf("runtime must be %s or %s, not %.40q", GVisor, MicroVM, t.Runtime)
	case outside(t.Limits.Memory, least, "4Ti"):
		return fault.Invalid.Errorf("%s can enforce a limits.memory from %s to 4Ti, not %s", t.Runtime, least, &t.Limits.Memory)
	case outside(t.Limits.CPU, "10m", "255"):
		return fault.Invalid.Errorf("%s can enforce a limits.cpu from 10m to 255, not %s", t.Runtime, &t.Limits.CPU)
	case t.Runtime == MicroVM && !t.Limits.Disk.IsZero():
		return fault.Invalid.Errorf("%s keeps files in memory, and so has no limits.disk: use %s", MicroVM, GVisor)
	case t.Runtime == GVisor && outside(t.Limits.Disk, "1Mi", "1Ti"):
		return fault.Invalid.Errorf("%s can enforce a limits.disk from 1Mi to 1Ti, not %s", t.Runtime, &t.Limits.Disk)
	case t.Limits.GPUs < 0:
		return fault.Invalid.Errorf("limits.gpus must not be negative")
	case t.Limits.GPUs > 0 && t.Runtime == MicroVM:
		return fault.Invalid.Errorf("%s cannot give a sandbox a GPU: use %s", MicroVM, GVisor)
	}
	return nil
}
