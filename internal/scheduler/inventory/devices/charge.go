package devices

import (
	"fmt"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"allot.sh/allot/internal/model"
)

// migSlices is how many compute slices make up a card.
const migSlices = 7

func namesGPU(name string) bool { return strings.Contains(strings.ToLower(name), "gpu") }

// tally sums up some devices. GPUs are in the engine's unit.
type tally struct {
	devices       int64
	gpus, dearest int64
}

func (t tally) plus(u tally) tally {
	return tally{t.devices + u.devices, t.gpus + u.gpus, max(t.dearest, u.dearest)}
}

// census says how much GPU the devices of one slice are.
type census struct {
	byDevice map[string]int64
	byClass  map[string]tally
	// whole counts the devices that are not partitions, and cards the partitions of each card, which may overlap.
	whole int64
	cards map[string]int64
	// passthrough counts the devices that are a card offered once more, for a virtual machine.
	passthrough int64
}

func (c *catalog) census(slice *resourcev1.ResourceSlice) *census {
	if known := c.censuses[slice]; known != nil {
		return known
	}
	s := &census{byDevice: map[string]int64{}, byClass: map[string]tally{}, cards: map[string]int64{}}
	for i := range slice.Spec.Devices {
		device, isGPU := &slice.Spec.Devices[i], namesGPU(slice.Spec.Driver)
		var classes []string
		for name, class := range c.classes.Objects {
			if c.selects(class, slice.Spec.Driver, device) {
				classes, isGPU = append(classes, name), isGPU || namesGPU(name)
			}
		}
		var gpus int64
		if isGPU {
			gpus = partOfCard(device)
		}
		s.byDevice[device.Name] = gpus
		for _, name := range classes {
			s.byClass[name] = s.byClass[name].plus(tally{1, gpus, gpus})
		}
		switch {
		case len(device.ConsumesCounters) > 0:
			s.cards[device.ConsumesCounters[0].CounterSet] += gpus
		case ptr.Deref(device.Attributes["type"].StringValue, "") == "vfio":
			s.passthrough += gpus
		default:
			s.whole += gpus
		}
	}
	c.censuses[slice] = s
	return s
}

// partOfCard reads the MIG profile that NVIDIA's driver publishes, such as "3g.40gb". Any other GPU is whole.
func partOfCard(device *resourcev1.Device) int64 {
	var slices int64
	profile := ptr.Deref(device.Attributes["profile"].StringValue, "")
	if _, err := fmt.Sscanf(profile, "%dg.", &slices); err != nil || slices < 1 || slices > migSlices {
		return model.OneGPU
	}
	return slices * model.OneGPU / migSlices
}

// gpusOn counts the GPUs that a node's own slices offer. A card that is in use
// is offered in one form only, so the form with more cards gives the fewest that there can be.
func (c *catalog) gpusOn(node string) (gpus int64) {
	cards, passthrough := map[[2]string]int64{}, int64(0)
	for _, slice := range c.current(c.byNode[node]) {
		s := c.census(slice)
		gpus, passthrough = gpus+s.whole, passthrough+s.passthrough
		for card, partitions := range s.cards {
			cards[[2]string{poolOf(slice).topic().Name, card}] += partitions
		}
	}
	for _, partitions := range cards {
		gpus += min(partitions, model.OneGPU)
	}
	return max(gpus, passthrough)
}

// tallyOn sums up a class in a node's own slices or, for the empty name, in those of no one node.
func (c *catalog) tallyOn(node, class string) (t tally) {
	for _, slice := range c.current(c.byNode[node]) {
		t = t.plus(c.census(slice).byClass[class])
	}
	return t
}

// survey is the worst that a request for a class can come to, on any node.
type survey struct {
	each, all int64 // GPUs, for one device and for every one
	remote    bool  // some of its devices are not tied to a node
}

func (c *catalog) survey(class string) survey {
	s, known := c.surveys[class]
	if known {
		return s
	}
	remote := c.tallyOn("", class)
	s = survey{each: remote.dearest, all: remote.gpus, remote: remote.devices > 0}
	for node := range c.byNode {
		if node != "" {
			t := c.tallyOn(node, class)
			s.each, s.all = max(s.each, t.dearest), max(s.all, t.gpus+remote.gpus)
		}
	}
	if s.each == 0 && namesGPU(class) { // none is published yet
		s.each, s.all = model.OneGPU, model.OneGPU
	}
	c.surveys[class] = s
	return s
}

// option is one way to meet a request: the request itself, or an entry of its firstAvailable.
type option struct {
	name, class string // the name is as in an allocation
	all, admin  bool
	count       int64
}

func optionsOf(request *resourcev1.DeviceRequest) (options []option) {
	const all = resourcev1.DeviceAllocationModeAll
	if r := request.Exactly; r != nil {
		options = append(options, option{request.Name, r.DeviceClassName, r.AllocationMode == all, ptr.Deref(r.AdminAccess, false), r.Count})
	}
	for _, r := range request.FirstAvailable {
		options = append(options, option{request.Name + "/" + r.Name, r.DeviceClassName, r.AllocationMode == all, false, r.Count})
	}
	return options
}

func allOptions(spec *resourcev1.ResourceClaimSpec) (options []option) {
	for i := range spec.Devices.Requests {
		options = append(options, optionsOf(&spec.Devices.Requests[i])...)
	}
	return options
}

// charge is an amount of GPU from one DeviceClass.
type charge struct {
	class string
	gpus  int64
}

// worstCharges are the most GPU that a claim can be allocated.
func (c *catalog) worstCharges(spec *resourcev1.ResourceClaimSpec) (charges []charge) {
	for i := range spec.Devices.Requests {
		var worst charge
		for _, o := range optionsOf(&spec.Devices.Requests[i]) {
			var gpus int64
			switch s := c.survey(o.class); {
			case o.admin: // it takes the devices from no one
			case o.all:
				gpus = s.all
			default:
				gpus = s.each * min(o.count, resourcev1.AllocationResultsMaxSize)
			}
			if gpus > worst.gpus {
				worst = charge{o.class, gpus}
			}
		}
		charges = append(charges, worst)
	}
	return charges
}

// trueCharges are the GPU that a claim was allocated.
func (c *catalog) trueCharges(spec *resourcev1.ResourceClaimSpec, allocation *resourcev1.AllocationResult) (charges []charge) {
	classOf := map[string]string{}
	for _, o := range allOptions(spec) {
		classOf[o.name] = o.class
	}
	for _, result := range allocation.Devices.Results {
		if class := classOf[result.Request]; !ptr.Deref(result.AdminAccess, false) {
			charges = append(charges, charge{class, c.deviceCharge(&result, class)})
		}
	}
	return charges
}

func (c *catalog) deviceCharge(result *resourcev1.DeviceRequestAllocationResult, class string) int64 {
	for _, slice := range c.current(c.byPool[poolID{result.Driver, result.Pool}]) {
		if gpus, published := c.census(slice).byDevice[result.Device]; published {
			return gpus
		}
	}
	if namesGPU(result.Driver) || namesGPU(class) {
		return model.OneGPU
	}
	return 0
}
