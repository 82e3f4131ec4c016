package chart

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"allot.sh/allot/api"
	resources "allot.sh/allot/api/resources/v1alpha1"
	"allot.sh/allot/api/scheduling"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/scheduler/translate"
)

// Queue is an owner's queue in one pool.
type Queue struct {
	Name, Pool string
	// Found is the Queue as it is, or nil.
	Found *v2.Queue
	// Want is the Queue as it should be. It is nil if the owner's spec is at
	// fault: what was last valid then stays in force.
	Want *v2.Queue
}

// nameQueues finds each entry's Queue, or a name for it that no other has.
func (c *Chart) nameQueues(owners []*Owner) {
	for _, name := range slices.Sorted(maps.Keys(c.queues)) {
		id, _ := OwnerOf(c.queues[name])
		if owner := c.Owners[id]; owner != nil {
			owner.recognise(c.queues[name])
		}
	}
	planned := map[string]bool{}
	for _, owner := range owners {
		for i, entry := range owner.entries {
			q := &owner.Queues[i]
			for try := 0; q.Name == ""; try++ {
				name := owner.queueName(entry, try)
				if at := slices.Index(owner.Surplus, c.queues[name]); at >= 0 { // its entry now names another pool
					q.Name, q.Found, owner.Surplus = name, c.queues[name], slices.Delete(owner.Surplus, at, at+1)
				} else if c.queues[name] == nil && !planned[name] {
					q.Name, planned[name] = name, true
				}
			}
		}
	}
}

// recognise matches a Queue that the owner has with its entry. It keeps its
// name, suffix and all, unless the entry asks for another.
func (o *Owner) recognise(found *v2.Queue) {
	for i, entry := range o.entries {
		suffixed := strings.HasPrefix(found.Name, stem(entry.Name)) && strings.HasPrefix(found.Name[len(stem(entry.Name)):], o.suffix(entry))
		if q := &o.Queues[i]; q.Found == nil && q.Pool == PoolOf(found) && (entry.Name == "" || entry.Name == found.Name || suffixed) {
			q.Name, q.Found = found.Name, found
			return
		}
	}
	o.Surplus = append(o.Surplus, found)
}

// queueName returns an entry's first choice of name, its second, and so on. Each fits in a label.
func (o *Owner) queueName(entry resources.QueueEntry, try int) string {
	name := cmp.Or(entry.Name, UsualQueue(o.Name, entry.NodePool))
	if try == 0 && len(name) <= validation.LabelValueMaxLength {
		return name
	}
	if name = stem(name) + o.suffix(entry); try > 1 {
		name += fmt.Sprint(try)
	}
	return name
}

// stem shortens a name so that a suffix fits after it.
func stem(name string) string { return strings.TrimRight(name[:min(len(name), 52)], "-.") }

// suffix is the same on every run, so that a create that is repeated makes no second Queue.
func (o *Owner) suffix(entry resources.QueueEntry) string {
	sum := sha256.Sum256([]byte(o.Kind + "/" + o.Name + "/" + entry.NodePool))
	return fmt.Sprintf("-%x", sum[:3])
}

// UsualQueue returns the usual name of a team's queue in a pool.
func UsualQueue(team, pool string) string {
	if pool == api.DefaultNodePool {
		return team
	}
	return team + "-" + pool
}

func (c *Chart) planQueues(owner *Owner) {
	if fault := c.treeFault(owner); fault != "" {
		// At the top level instead, its queues would be free of the department's limits.
		owner.Faults, owner.Surplus = append(owner.Faults, fault), nil
		return
	}
	for i, entry := range owner.entries {
		q := &owner.Queues[i]
		var err error
		if q.Want, err = c.planQueue(owner, q.Name, entry); err != nil {
			owner.Faults = append(owner.Faults, fmt.Sprintf("spec.queues, for node pool %q: %v", q.Pool, err))
		}
	}
	if owner.Project != nil {
		for _, pool := range owner.Project.Spec.DefaultNodePools {
			if owner.queueIn(pool) == nil {
				owner.Faults = append(owner.Faults, fmt.Sprintf("spec.defaultNodePools names %q, which has no entry in spec.queues", pool))
			}
		}
	}
}

func (c *Chart) planQueue(owner *Owner, name string, entry resources.QueueEntry) (*v2.Queue, error) {
	if entry.NodePool != api.DefaultNodePool && c.pools[entry.NodePool] == nil {
		return nil, fmt.Errorf("there is no NodePool %q", entry.NodePool)
	}
	terms := func(t resources.Terms) v2.QueueResource {
		return v2.QueueResource{Quota: t.Deserved, Limit: t.Limit, OverQuotaWeight: t.OverQuotaWeight}
	}
	queue := &v2.Queue{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{api.DepartmentLabel: owner.Name},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: resources.GroupVersion.String(), Kind: owner.Kind, Name: owner.Name, UID: owner.GetUID(), Controller: new(true),
			}},
		},
		Spec: v2.QueueSpec{
			Priority:  entry.Priority,
			Resources: &v2.QueueResources{GPU: terms(entry.Resources.GPU), CPU: terms(entry.Resources.CPU), Memory: terms(entry.Resources.Memory)},
		},
	}
	if owner.Kind == Project {
		queue.Labels = map[string]string{api.ProjectLabel: owner.Name, api.ProjectIDLabel: string(owner.GetUID())}
	}
	if entry.NodePool != api.DefaultNodePool {
		queue.Labels[api.NodePoolLabel] = entry.NodePool
	}
	if parent := c.parentOf(owner); parent != nil && parent.queueIn(entry.NodePool) != nil {
		queue.Spec.ParentQueue = parent.queueIn(entry.NodePool).Name
	}
	var err error
	if queue.Spec.PreemptMinRuntime, err = goDuration(entry.MinRuntime.PreemptMinRuntime); err != nil {
		return nil, fmt.Errorf("minRuntime.preemptMinRuntime %w", err)
	}
	if queue.Spec.ReclaimMinRuntime, err = goDuration(entry.MinRuntime.ReclaimMinRuntime); err != nil {
		return nil, fmt.Errorf("minRuntime.reclaimMinRuntime %w", err)
	}
	if problem := translate.Queue(queue).Problem; problem != "" {
		return nil, fmt.Errorf("its Queue would be invalid: %s", problem)
	}
	return queue, nil
}

// goDuration rewrites a duration without days and weeks, which a Queue does not know.
func goDuration(d resources.Duration) (scheduling.Duration, error) {
	length, err := d.Parse()
	if d == "" || err != nil {
		return "", err
	}
	return scheduling.Duration(length.String()), nil
}
