package grouper

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// quietTries is how often a passing error is met before the pod's owner is told.
const quietTries = 3

// regroup brings a family's groups up to date.
func (g *Grouper) regroup(ctx context.Context, root types.UID) {
	f, names := g.families.get(root)
	if f == nil {
		g.unsettled.Forget(root)
		return
	}
	pods, chains := g.gather(ctx, root, names)
	p := g.plan(ctx, f, root, pods, chains)
	g.honourNative(ctx, p)
	if g.families.record(root, p) {
		g.unsettled.AddAfter(root, settle)
	}
	g.write(ctx, p)
	if ctx.Err() != nil {
		return
	}
	g.warn(f, p, g.unsettled.NumRequeues(root) >= quietTries)
	if slices.ContainsFunc(slices.Collect(maps.Values(p.failed)), isPassing) {
		g.unsettled.AddRateLimited(root)
	} else {
		g.unsettled.Forget(root)
	}
}

// gather returns the pods that are still in a family, oldest first, and their
// chains by parent. The rest are traced again.
func (g *Grouper) gather(ctx context.Context, root types.UID, names map[types.UID]cache.ObjectName) ([]*corev1.Pod, map[types.UID]*chain) {
	var pods []*corev1.Pod
	chains := map[types.UID]*chain{}
	for uid, name := range names {
		if pod := g.Cluster.Pods.Get(name.Namespace, name.Name); pod != nil && pod.UID == uid && g.groups(pod) {
			if chains[parentOf(pod)] == nil {
				chains[parentOf(pod)] = g.chainOf(ctx, pod)
			}
			if chains[parentOf(pod)].root == root {
				pods = append(pods, pod)
				continue
			}
		}
		g.families.remove(root, uid)
		g.untraced.Add(name)
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return pods, chains
}

// warn gives each waiting pod its problem, once.
func (g *Grouper) warn(f *family, p *plan, persistent bool) {
	messages := maps.Clone(p.notes)
	for pod, err := range p.failed {
		if persistent || !isPassing(err) {
			messages[pod] = "Cannot group the pod: " + err.Error()
		}
	}
	warned := map[types.UID]string{}
	for pod, message := range messages {
		if warned[pod.UID] = message; pod.Spec.NodeName == "" && f.warned[pod.UID] != message {
			g.Warn(pod, message)
		}
	}
	f.warned = warned
}

func isPassing(err error) bool {
	_, ok := errors.AsType[passing](err)
	return ok
}
