package sim

import (
	"fmt"
	"slices"

	"allot.sh/allot/internal/model"
)

// sharedGPUs numbers the GPUs that hold fractions, node by node. The engine
// names one afresh each time it is divided; here it gets the lowest free index.
type sharedGPUs map[string][]sharedGPU

type sharedGPU struct {
	id    string
	users int
}

// enter notes a bound pod, and returns its place: "node", or "node/index" for a fraction.
func (s sharedGPUs) enter(pod *model.Pod) string {
	if len(pod.Devices) == 0 {
		return pod.Node
	}
	gpus, i := s[pod.Node], s.index(pod)
	if i < 0 {
		i = slices.Index(gpus, sharedGPU{})
	}
	if i < 0 {
		gpus, i = append(gpus, sharedGPU{}), len(gpus)
		s[pod.Node] = gpus
	}
	gpus[i] = sharedGPU{pod.Devices[0], gpus[i].users + 1}
	return fmt.Sprintf("%s/%d", pod.Node, i)
}

func (s sharedGPUs) leave(pod *model.Pod) {
	if len(pod.Devices) == 0 {
		return
	}
	gpu := &s[pod.Node][s.index(pod)]
	if gpu.users--; gpu.users == 0 {
		*gpu = sharedGPU{}
	}
}

func (s sharedGPUs) index(pod *model.Pod) int {
	return slices.IndexFunc(s[pod.Node], func(gpu sharedGPU) bool { return gpu.id == pod.Devices[0] })
}
