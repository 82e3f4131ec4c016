package sandbox

import (
	"cmp"
	"net/url"
	"path"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/machine"
)

const (
	maxHelpers = 8
	// maxBoot bounds the ready.timeout of all a template's containers together.
	maxBoot = 30 * time.Minute
)

// Container is a helper of a Template, or what the template says of its main container. Its fields mean what the template's do.
type Container struct {
	Name      string            `json:"name"`
	Image     string            `json:"image,omitempty"`
	Command   []string          `json:"command,omitzero"`
	Env       map[string]string `json:"env,omitempty"`
	Dir       string            `json:"dir,omitempty"`
	User      string            `json:"user,omitempty"`
	Port      int               `json:"port,omitempty"`
	Ready     Probe             `json:"ready,omitzero"`
	AfterCopy []string          `json:"afterCopy,omitempty"`
	Limits    ContainerLimits   `json:"limits,omitzero"`
}

// ContainerLimits are those of the Limits that each container has to itself.
type ContainerLimits struct {
	CPU    resource.Quantity `json:"cpu,omitzero"`
	Memory resource.Quantity `json:"memory,omitzero"`
}

// AllContainers returns the main container, which has no name, and then the helpers.
func (t Template) AllContainers() []Container {
	main := Container{
		Image: t.Image, Command: t.Command, Env: t.Env, Dir: t.Dir, User: t.User, Port: t.Port, Ready: t.Ready,
		AfterCopy: t.AfterCopy, Limits: ContainerLimits{t.Limits.CPU, t.Limits.Memory},
	}
	return append([]Container{main}, t.Containers...)
}

// TotalMemory returns the bytes that all the containers of a sandbox may use.
func (t Template) TotalMemory() (total int64) {
	for _, c := range t.AllContainers() {
		total += c.Limits.Memory.Value()
	}
	return total
}

// TotalMilliCPU returns the thousandths of a processor that all the containers of a sandbox may use.
func (t Template) TotalMilliCPU() (total int64) {
	for _, c := range t.AllContainers() {
		total += c.Limits.CPU.MilliValue()
	}
	return total
}

// BootTimeout returns how long the containers may take to get ready, one after another.
func (t Template) BootTimeout() (total time.Duration) {
	for _, c := range t.AllContainers() {
		total += time.Duration(c.Ready.Timeout)
	}
	return total
}

// Blame puts a helper's name before an error of its own.
func (c Container) Blame(err error) error {
	if err == nil || c.Name == "" {
		return err
	}
	return fault.CodeOf(err).Errorf("the container %s: %v", c.Name, err)
}

// completeContainer fills in the defaults that are the same for every container.
func completeContainer(ready *Probe, cpu, memory *resource.Quantity) {
	ready.Timeout = cmp.Or(ready.Timeout, Duration(2*time.Minute))
	if cpu.IsZero() {
		*cpu = resource.MustParse("1")
	}
	if memory.IsZero() {
		*memory = resource.MustParse("512Mi")
	}
}

func (t *Template) completeHelpers() error {
	switch {
	case len(t.Containers) == 0 && t.Shared != "":
		return fault.Invalid.Errorf("shared needs containers to share it with")
	case len(t.Containers) == 0:
		return nil
	case len(t.Containers) > maxHelpers:
		return fault.Invalid.Errorf("a template may have %d containers beside the main one, not %d", maxHelpers, len(t.Containers))
	case t.Runtime != GVisor:
		return fault.Invalid.Errorf("%s cannot enforce the limits of helper containers: use %s", t.Runtime, GVisor)
	}
	t.Shared = path.Clean(cmp.Or(t.Shared, "/shared"))
	names, ports := map[string]bool{}, map[int]bool{t.Port: true}
	for i := range t.Containers {
		c := &t.Containers[i]
		completeContainer(&c.Ready, &c.Limits.CPU, &c.Limits.Memory)
		if err := cmp.Or(CheckName("the name of a container", c.Name), c.Blame(cmp.Or(c.check(), c.Limits.check(t.Runtime, "16Mi")))); err != nil {
			return err
		}
		switch {
		case names[c.Name]:
			return fault.Invalid.Errorf("two containers are called %s", c.Name)
		case c.Port != 0 && ports[c.Port]:
			return fault.Invalid.Errorf("two containers have the port %d, and they share one network", c.Port)
		}
		names[c.Name], ports[c.Port] = true, true
	}
	if t.BootTimeout() > maxBoot {
		return fault.Invalid.Errorf("the ready.timeout of all containers must add up to at most 30m, not %v", t.BootTimeout())
	}
	return checkShared(t.Shared)
}

func checkShared(dir string) error {
	if !path.IsAbs(dir) || strings.Contains(dir, "\x00") {
		return fault.Invalid.Errorf("shared must be an absolute path")
	}
	for _, taken := range []string{"/proc/", "/sys/", "/dev/", "/run/allot/", "/.allot/"} {
		if within := strings.TrimSuffix(dir, "/") + "/"; strings.HasPrefix(within, taken) || strings.HasPrefix(taken, within) {
			return fault.Invalid.Errorf("shared must neither hold %s nor lie in it", path.Clean(taken))
		}
	}
	return nil
}

func (c Container) check() error {
	for name, value := range c.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return fault.Invalid.Errorf("env: %.80q is not a valid variable", name)
		}
	}
	_, badPath := url.ParseRequestURI(cmp.Or(c.Ready.Path, "/"))
	switch {
	case c.Port < 0 || c.Port > 65535 || c.Port == machine.GuestPort:
		return fault.Invalid.Errorf("port must be from 1 to 65535, and not %d", machine.GuestPort)
	case c.Dir != "" && !path.IsAbs(c.Dir):
		return fault.Invalid.Errorf("dir must be an absolute path")
	case c.Ready.Path != "" && (c.Port == 0 || c.Ready.Path[0] != '/'):
		return fault.Invalid.Errorf("ready.path needs a port, and must begin with /")
	case badPath != nil:
		return fault.Invalid.Errorf("ready.path: %v", badPath)
	case c.Ready.Path != "" && len(c.Ready.Command) > 0:
		return fault.Invalid.Errorf("give ready.path or ready.command, not both")
	case c.Ready.Timeout > Duration(maxBoot):
		return fault.Invalid.Errorf("ready.timeout must be at most 30m")
	}
	return nil
}

func (l ContainerLimits) check(runtime, leastMemory string) error {
	switch {
	case outside(l.Memory, leastMemory, "4Ti"):
		return fault.Invalid.Errorf("%s can enforce a limits.memory from %s to 4Ti, not %s", runtime, leastMemory, &l.Memory)
	case outside(l.CPU, "10m", "255"):
		return fault.Invalid.Errorf("%s can enforce a limits.cpu from 10m to 255, not %s", runtime, &l.CPU)
	}
	return nil
}

func outside(q resource.Quantity, low, high string) bool {
	return q.Cmp(resource.MustParse(low)) < 0 || q.Cmp(resource.MustParse(high)) > 0
}
