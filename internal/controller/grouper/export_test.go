package grouper

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PlanFor tells the groups of one family of pods that need not be stored, and why any pod has none.
func (g *Grouper) PlanFor(ctx context.Context, pods ...*corev1.Pod) (lines []string) {
	<-g.loaded
	chains := map[types.UID]*chain{}
	for _, pod := range pods {
		chains[parentOf(pod)] = g.chainOf(ctx, pod)
	}
	p := g.plan(ctx, &family{}, chains[parentOf(pods[0])].root, pods, chains)
	g.honourNative(ctx, p)
	for _, group := range p.groups {
		lines = append(lines, fmt.Sprintf("%s of %d, min=%d", group.OwnerReferences[0].Kind, len(group.members), *group.Spec.MinMember))
	}
	if err := p.failed[pods[0]]; err != nil {
		lines = append(lines, err.Error())
	}
	return lines
}
