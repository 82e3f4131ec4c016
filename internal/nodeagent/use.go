package nodeagent

import (
	"regexp"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/nodeagent/gpu"
)

// tenancy is one pod on one GPU.
type tenancy struct {
	pod  types.UID
	uuid string
}

// holdings has the memory that each running pod may use of each GPU that it holds; zero for all of it.
type holdings map[tenancy]uint64

// holdings leaves out containers that have not started, so pulling an image is not idling.
func (a *agent) holdings(running []*container, allocated allocations) holdings {
	held := holdings{}
	for _, c := range running {
		if h := c.held.Load(); h != nil && h.fraction != nil {
			for _, uuid := range h.fraction.UUIDs {
				held[tenancy{c.pod.UID, uuid}] += h.fraction.limits.Limit
			}
		} else if a.reserves(c.pod) == "" {
			for _, uuid := range allocated[containerName{c.pod.Namespace, c.pod.Name, c.name}] {
				held[tenancy{c.pod.UID, uuid}] = 0
			}
		}
	}
	return held
}

// podUse is a pod's use of one GPU.
type podUse struct {
	*pod
	memory  uint64
	percent uint32
	share   float64 // of the GPU's memory that it may use
	busy    bool
}

// deviceUse is the last sample of one GPU. It has no pods if that failed.
type deviceUse struct {
	gpu.Device
	gpu.Sample
	err  error
	pods map[types.UID]*podUse
}

type idlePod struct {
	*pod
	since time.Time
}

// meter keeps the last sample. What it hands out is never changed.
type meter struct {
	Host
	mu       sync.Mutex
	devices  []deviceUse
	idlePods map[types.UID]idlePod
	sampled  time.Time
}

// sample returns the errors that are new.
func (m *meter) sample(held holdings, pods []*pod, now time.Time) (failures []error) {
	byUID := map[types.UID]*pod{}
	for _, p := range pods {
		byUID[p.UID] = p
	}
	before, wasIdle := m.last()
	var devices []deviceUse
	uses := map[tenancy]*podUse{}
	for i, device := range m.Driver.Devices() {
		d := deviceUse{Device: device}
		if d.Sample, d.err = m.Driver.Sample(device.UUID); d.err == nil {
			d.pods = m.attribute(d, held, byUID)
		} else if before == nil || before[i].err == nil {
			failures = append(failures, d.err)
		}
		for uid, use := range d.pods {
			uses[tenancy{uid, device.UUID}] = use
		}
		devices = append(devices, d)
	}

	// A pod is idle only if each of its GPUs was read, and it used none.
	idle := map[types.UID]idlePod{}
	for t := range held {
		if idle[t.pod] = wasIdle[t.pod]; idle[t.pod].pod == nil {
			idle[t.pod] = idlePod{byUID[t.pod], now.Truncate(time.Second)}
		}
	}
	for t := range held {
		if use := uses[t]; use == nil || use.busy {
			delete(idle, t.pod)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.devices, m.idlePods, m.sampled = devices, idle, now
	return failures
}

// attribute shares out a GPU's use among the pods that hold it or have processes on it.
func (m *meter) attribute(d deviceUse, held holdings, pods map[types.UID]*pod) map[types.UID]*podUse {
	uses := map[types.UID]*podUse{}
	for t, limit := range held {
		if t.uuid == d.UUID && pods[t.pod] != nil {
			uses[t.pod] = &podUse{pod: pods[t.pod], share: 1}
			if limit > 0 {
				uses[t.pod].share = min(float64(limit)/float64(d.Device.Memory), 1)
			}
		}
	}
	// The driver charges the work of MPS's clients to its server, which holds no GPU.
	var explained, unexplained bool
	for pid, process := range d.Processes {
		uid := podUID(m.membership(pid))
		_, holder := held[tenancy{uid, d.UUID}]
		explained, unexplained = explained || holder && process.Busy, unexplained || !holder && process.Busy
		if pods[uid] == nil {
			continue
		}
		if uses[uid] == nil {
			uses[uid] = &podUse{pod: pods[uid], share: 1}
		}
		use := uses[uid]
		use.memory, use.percent = use.memory+process.Memory, min(use.percent+process.Percent, 100)
		use.busy = use.busy || process.Busy
	}
	// Work that is nobody's may be anybody's, and a short process is gone before it can be looked up.
	if unexplained || d.Percent > 0 && !explained {
		for _, use := range uses {
			use.busy = true
		}
	}
	return uses
}

// podCgroup matches how the kubelet names a pod's cgroup, with systemd or without.
var podCgroup = regexp.MustCompile(`[/-]pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})`)

// podUID takes the outermost pod, since a container can name the cgroups below its own.
func podUID(membership string) types.UID {
	if match := podCgroup.FindStringSubmatch(membership); match != nil {
		return types.UID(strings.ReplaceAll(match[1], "_", "-"))
	}
	return ""
}

// last returns nothing once sampling has stalled, as it does when the driver hangs.
func (m *meter) last() ([]deviceUse, map[types.UID]idlePod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.sampled) > 12*sampleInterval {
		return nil, nil
	}
	return m.devices, m.idlePods
}

// idle returns the pods that have used no GPU since a time or before.
func (m *meter) idle(since time.Time) map[types.UID]time.Time {
	_, pods := m.last()
	idle := map[types.UID]time.Time{}
	for uid, p := range pods {
		if !p.since.After(since) {
			idle[uid] = p.since.UTC()
		}
	}
	return idle
}
