package model

import "math"

// Resource is one of the three resources that queues have quotas for.
type Resource uint8

// The order is that in which quotas are checked.
const (
	CPU    Resource = iota // in millicores
	Memory                 // in bytes
	GPU                    // in millionths of a device
)

// Resources lists them all.
var Resources = [...]Resource{CPU, Memory, GPU}

const (
	// OneGPU is the amount of a whole device.
	OneGPU = 1_000_000
	// Unlimited stands for a quota or limit that has no bound.
	Unlimited = math.MaxInt64
	// MaxAmount bounds what one pod may ask and one node may offer of any
	// resource, so that sums over a cluster cannot overflow. It is 64 TiB of memory.
	MaxAmount = 1 << 46
)

// Amounts holds a quantity of each Resource.
type Amounts [len(Resources)]int64

// Plus returns the sum.
func (a Amounts) Plus(b Amounts) Amounts {
	return Amounts{a[CPU] + b[CPU], a[Memory] + b[Memory], a[GPU] + b[GPU]}
}

// Minus returns the difference.
func (a Amounts) Minus(b Amounts) Amounts {
	return Amounts{a[CPU] - b[CPU], a[Memory] - b[Memory], a[GPU] - b[GPU]}
}

// Times returns so many times the amounts.
func (a Amounts) Times(n int) Amounts {
	k := int64(n)
	return Amounts{a[CPU] * k, a[Memory] * k, a[GPU] * k}
}

// Exceeds returns the first resource on which a is above bound. It looks only
// at the resources that asked has some of: a queue that is over on memory can
// still run a pod that needs none.
func (a Amounts) Exceeds(bound, asked Amounts) (Resource, bool) {
	for _, r := range Resources {
		if asked[r] > 0 && a[r] > bound[r] {
			return r, true
		}
	}
	return 0, false
}

// Within is the opposite of Exceeds, spelt out since it is on every hot path.
func (a Amounts) Within(bound, asked Amounts) bool {
	return (a[GPU] <= bound[GPU] || asked[GPU] <= 0) && (a[CPU] <= bound[CPU] || asked[CPU] <= 0) &&
		(a[Memory] <= bound[Memory] || asked[Memory] <= 0)
}

// Size is what a pod asks for or a node offers.
type Size struct {
	Amounts Amounts
	// Named holds what only nodes count, such as RDMA devices or one vendor's
	// GPUs, sorted by name.
	Named []NamedAmount
}

// NamedAmount is a quantity of an extended resource.
type NamedAmount struct {
	Name   string
	Amount int64
	// IsGPU marks one vendor's GPUs, which are in Amounts too.
	IsGPU bool
}
