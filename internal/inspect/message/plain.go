package message

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"allot.sh/allot/internal/model"
)

// Plain is like [Message], for people alone: it drops KAI's shapes where they are hard to read.
func Plain(v model.Verdict, r model.Reason) string {
	if r.Pool != nil && r.Code != model.NoQueue {
		v.Pool, r.Pool = *r.Pool, nil
		return fmt.Sprintf("In node pool %s: %s", PoolName(v.Pool), Plain(v, r))
	}
	number := func(a model.Amounts) string { return Number(r.Resource, a[r.Resource]) }
	amount := func(a model.Amounts) string { return Amount(r.Resource, a[r.Resource]) }
	switch s := &r.Share; r.Code {
	case model.OverLimit:
		return fmt.Sprintf("Queue %s has a limit of %s and holds %s. This workload asks for %s", r.Queue, amount(s.Limit), number(s.Allocated), number(r.Step))
	case model.OverQuota:
		return fmt.Sprintf("Work that is not preemptible must fit its queue's quota. Queue %s has a quota of %s, and such work holds %s. This workload asks for %s",
			r.Queue, amount(s.Quota), number(s.Protected), number(r.Step))
	case model.OverFairShare:
		return fmt.Sprintf("It may not take room from other queues: queue %s has a fair share of %s and holds %s. This workload asks for %s",
			r.Queue, amount(s.Fair), number(s.Allocated), number(r.Step))
	case model.TooLarge:
		return plainTooLarge(v, r)
	case model.NoRoom:
		return plainNoRoom(v, r)
	case model.NoDomain:
		return plainNoDomain(r)
	}
	return Message(v, r)
}

func plainTooLarge(v model.Verdict, r model.Reason) string {
	lines := []string{fmt.Sprintf("Pod %s is too large for any node in pool %s", r.Pod.Name, PoolName(v.Pool))}
	for _, m := range r.Misses {
		lines = append(lines, fmt.Sprintf("%s: it asks for %s, and the most that a node has is %s", resourceName(m.Cause), quantity(m.Cause, m.Requested), quantity(m.Cause, m.Capacity)))
	}
	return strings.Join(lines, ".\n")
}

func plainNoRoom(v model.Verdict, r model.Reason) string {
	lines := []string{fmt.Sprintf("No node in pool %s takes pod %s:", PoolName(v.Pool), r.Pod.Name)}
	switch {
	case r.Subgroup != "":
		lines[0] = fmt.Sprintf("Its subgroup %s needs %s, and room runs out after %d of the whole gang's. For the next, in pool %s:", r.Subgroup, english.Plural(r.Need, "pod", "pods"), r.Have, PoolName(v.Pool))
	case r.Need > 1:
		lines[0] = fmt.Sprintf("%d pods must start together and there is room for %d, so it is %d short. For the next, in pool %s:", r.Need, r.Have, r.Need-r.Have, PoolName(v.Pool))
	}
	causes := slices.Clone(r.Causes)
	slices.SortStableFunc(causes, func(a, b model.Cause) int { return b.Nodes - a.Nodes })
	for _, c := range causes[:min(len(causes), maxCauses)] {
		lines = append(lines, fmt.Sprintf("- %d %s", c.Nodes, cause(c)))
	}
	if len(causes) == 0 {
		lines = append(lines, "- the pool has no nodes")
	}
	for _, m := range r.Misses {
		if m.Node == r.Misses[0].Node {
			lines = append(lines, fmt.Sprintf("- nearest is %s, with %s free of %s %s, where a pod asks for %s", m.Node,
				quantity(m.Cause, max(m.Capacity-m.Used, 0)), quantity(m.Cause, m.Capacity), resourceName(m.Cause), quantity(m.Cause, m.Requested)))
		}
	}
	return strings.Join(lines, "\n")
}

func plainNoDomain(r model.Reason) string {
	pods := english.Plural(r.Need, "pod", "pods")
	if r.Subgroup != "" {
		pods += " of subgroup " + r.Subgroup
	}
	if len(r.Domains) == 0 {
		return fmt.Sprintf("No node has all the labels of topology %s, in which %s must be placed", r.Topology, pods)
	}
	rooms := make([]string, len(r.Domains))
	for i, d := range r.Domains {
		rooms[i] = fmt.Sprintf("%s has room for %d", cmp.Or(d.Name, r.Topology), d.Pods)
	}
	return fmt.Sprintf("%s must share one %s of topology %s. Of the roomiest, %s", pods, cmp.Or(r.Level, "domain"), r.Topology, strings.Join(rooms, ", "))
}
