package sandbox

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox/fault"
)

// Unlimited is the limit that is none.
const Unlimited = -1

// Amounts are what a tenant has, or may have. Sizes are in bytes, and add up the sandboxes' limits, not what they really use.
type Amounts struct {
	Sandboxes   int64 `json:"sandboxes"`
	Templates   int64 `json:"templates"`
	Disk        int64 `json:"disk"`
	AwakeMemory int64 `json:"awakeMemory"`
	AwakeGPUs   int64 `json:"awakeGPUs"`
}

// Quota is what the operator allows a tenant.
type Quota struct {
	Limits Amounts `json:"limits"`
	// MaxLifetime, if set, is how long after its creation a new sandbox is deleted at the latest.
	MaxLifetime Duration `json:"maxLifetime,omitempty"`
}

// Usage is a tenant's quota, and how much of it is taken.
type Usage struct {
	Quota
	Used Amounts `json:"used"`
}

// Size words a number of bytes as templates do.
func Size(bytes int64) string { return resource.NewQuantity(bytes, resource.BinarySI).String() }

// Check refuses to add more to what is used, if that would pass a limit. A limit of
// which no more is asked does not count, so a tenant that is past one keeps all the rest.
func (q Quota) Check(used, more Amounts) error {
	count := func(n int64) string { return fmt.Sprint(n) }
	check := func(what string, limit, used, more int64, word func(int64) string, remedy string) error {
		switch {
		case limit == Unlimited || more == 0 || used+more <= limit:
			return nil
		case more > limit:
			return fault.OverQuota.Errorf("the tenant's quota of %s is %s, and this alone needs %s: ask for less, or ask the operator to raise it",
				what, word(limit), word(more))
		}
		return fault.OverQuota.Errorf("the tenant's quota of %s is %s, of which %s is used, and this needs %s more: %s, or ask the operator to raise it",
			what, word(limit), word(used), word(more), remedy)
	}
	return cmp.Or(
		check("sandboxes", q.Limits.Sandboxes, used.Sandboxes, more.Sandboxes, count, "delete some sandboxes"),
		check("templates", q.Limits.Templates, used.Templates, more.Templates, count, "delete a template"),
		check("disk", q.Limits.Disk, used.Disk, more.Disk, Size, "delete some sandboxes, use a template with a lower limits.disk"),
		check("awake memory", q.Limits.AwakeMemory, used.AwakeMemory, more.AwakeMemory, Size, "suspend another sandbox"),
		check("awake GPUs", q.Limits.AwakeGPUs, used.AwakeGPUs, more.AwakeGPUs, count, "suspend another sandbox"))
}

// BoundsAwake reports whether there is a limit on what the tenant may have awake.
func (q Quota) BoundsAwake() bool {
	return q.Limits.AwakeMemory != Unlimited || q.Limits.AwakeGPUs != Unlimited
}
