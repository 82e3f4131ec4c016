package nodeagent

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	nri "github.com/containerd/nri/pkg/api"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// pod is a pod as it was when its sandbox was made. The agent reads no pod from the API server,
// so containers start while that is out of reach.
type pod struct{ metav1.ObjectMeta }

func podOf(sandbox *nri.PodSandbox) *pod {
	return &pod{metav1.ObjectMeta{
		Namespace: sandbox.GetNamespace(), Name: sandbox.GetName(), UID: types.UID(sandbox.GetUid()),
		Labels: sandbox.GetLabels(), Annotations: sandbox.GetAnnotations(),
	}}
}

type container struct {
	id, name    string
	pod         *pod
	pid         uint32
	env, mounts []string
	// held is set once the container has been found to have, or been given, its limits.
	held atomic.Pointer[hold]
	// killed keeps one container from being reported twice.
	killed atomic.Bool
}

func containerOf(sandbox *nri.PodSandbox, c *nri.Container) *container {
	found := &container{id: c.GetId(), name: c.GetName(), pod: podOf(sandbox), pid: c.GetPid(), env: c.GetEnv()}
	for _, mount := range c.GetMounts() {
		found.mounts = append(found.mounts, mount.GetDestination())
	}
	return found
}

func (c *container) String() string { return c.pod.Namespace + "/" + c.pod.Name + "/" + c.name }

// registry is the runtime's pods, and its containers that have a process. Both are keyed by the runtime's ids.
type registry struct {
	mu         sync.Mutex
	pods       map[string]*pod
	containers map[string]*container
	// stale says why they may be out of date.
	stale error
}

func newRegistry() *registry {
	r := &registry{}
	r.forget(errors.New("the container runtime has not yet listed them"))
	return r
}

func (r *registry) edit(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *registry) forget(why error) {
	r.edit(func() { r.pods, r.containers, r.stale = map[string]*pod{}, map[string]*container{}, why })
}

func (r *registry) replace(sandboxes []*nri.PodSandbox, containers []*nri.Container) {
	byID, pods, running := map[string]*nri.PodSandbox{}, map[string]*pod{}, map[string]*container{}
	for _, sandbox := range sandboxes {
		byID[sandbox.GetId()], pods[sandbox.GetId()] = sandbox, podOf(sandbox)
	}
	for _, c := range containers {
		if c.GetPid() != 0 && c.GetState() != nri.ContainerState_CONTAINER_STOPPED {
			running[c.GetId()] = containerOf(byID[c.GetPodSandboxId()], c)
		}
	}
	r.edit(func() { r.pods, r.containers, r.stale = pods, running, nil })
}

func (r *registry) snapshot() ([]*pod, []*container) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.pods)), slices.Collect(maps.Values(r.containers))
}

func (r *registry) current() ([]*container, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.containers)), r.stale
}
