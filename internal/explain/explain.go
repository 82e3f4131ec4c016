// Package explain turns the engine's reasons into codes and sentences. Where KAI
// has a message for the same thing, the shape is KAI's, since scripts match on it.
package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/engine"
)

var codes = map[engine.Code]string{
	engine.NoGroup:         v2alpha2.ReasonPodGroupDoesNotExist,
	engine.InvalidGroup:    v2alpha2.ReasonInvalidPodGroup,
	engine.NoQueue:         v2alpha2.ReasonQueueDoesNotExist,
	engine.InvalidQueue:    v2alpha2.ReasonInvalidQueue,
	engine.NotALeaf:        v2alpha2.ReasonInvalidQueue,
	engine.InvalidPod:      v2alpha2.ReasonInvalidPod,
	engine.Barred:          v2alpha2.ReasonQueueNotAllowed,
	engine.InvalidLocality: v2alpha2.ReasonPodSchedulingErrors,
	engine.NoDomain:        v2alpha2.ReasonPodSchedulingErrors,
	engine.NotReady:        v2alpha2.ReasonNotReady,
	engine.BindRefused:     v2alpha2.ReasonBindingError,
	engine.AwaitingRoom:    v2alpha2.ReasonPipelined,
	engine.OverLimit:       v2alpha2.ReasonOverLimit,
	engine.OverQuota:       v2alpha2.ReasonNonPreemptibleOverQuota,
	engine.TooLarge:        v2alpha2.ReasonPodSchedulingErrors,
	engine.NoRoom:          v2alpha2.ReasonPodSchedulingErrors,
	engine.OverFairShare:   v2alpha2.ReasonOverFairShare,
	engine.Delayed:         v2alpha2.ReasonPreemptionDelayNotElapsed,
	engine.MinRuntime:      v2alpha2.ReasonMinRuntimeNotElapsed,
	engine.Guarded:         v2alpha2.ReasonDisruptionBudget,
	engine.LongContract:    v2alpha2.ReasonContractTooLong,
	engine.Expired:         v2alpha2.ReasonMaxRuntimeReached,
	engine.Contracted:      v2alpha2.ReasonContractNotEnded,
	engine.Outranked:       v2alpha2.ReasonBudgetStanding,
	engine.LaneKept:        v2alpha2.ReasonDebugLane,
	engine.Planned:         v2alpha2.ReasonKeptForSenior,
	engine.Promised:        v2alpha2.ReasonLatestStart,
}

// Code returns the reason's stable code.
func Code(r engine.Reason) string { return codes[r.Code] }

// Message returns one of the verdict's reasons as a sentence.
func Message(v engine.Verdict, r engine.Reason) string {
	if r.Pool != nil {
		if v.Pool, r.Pool = *r.Pool, nil; r.Code == engine.NoQueue {
			v.Queue = r.Queue
		}
		return fmt.Sprintf("Node-Pool '%s': %s", PoolName(v.Pool), Message(v, r))
	}
	pod := r.Pod.Namespace + "/" + r.Pod.Name
	switch r.Code {
	case engine.NoGroup:
		return fmt.Sprintf("PodGroup %s does not exist", v.Group)
	case engine.InvalidGroup:
		return fmt.Sprintf("PodGroup %s is invalid: %s", v.Group, r.Text)
	case engine.NoQueue, engine.InvalidQueue, engine.NotALeaf:
		return QueueFault(v.Queue, v.Pool, r)
	case engine.InvalidPod:
		if r.Text == "" {
			return fmt.Sprintf("Pod references subgroup %q, which does not exist in PodGroup %s", cmp.Or(r.Subgroup, "default"), v.Group)
		}
		return fmt.Sprintf("Scheduling conditions were not met for pod %s:\n%s", pod, r.Text)
	case engine.Barred:
		return r.Text
	case engine.InvalidLocality, engine.NoDomain:
		return noDomain(v, r)
	case engine.NotReady:
		subgroup := ""
		if r.Subgroup != "" {
			subgroup = " for SubGroup " + r.Subgroup
		}
		return fmt.Sprintf("Job is not ready for scheduling. Waiting for %d pods%s, currently %d exist, %d are gated", r.Need, subgroup, r.Have, r.Gated)
	case engine.BindRefused:
		return fmt.Sprintf("Failed to bind pod %s: %s. The next try is at %s", pod, r.Text, Stamp(r.Until))
	case engine.AwaitingRoom:
		return fmt.Sprintf("Room is held for %s, to start when the pods that are leaving have gone", english.Plural(r.Have, "pod", "pods"))
	case engine.OverLimit, engine.OverQuota, engine.OverFairShare:
		return refusal(r)
	case engine.TooLarge, engine.NoRoom:
		return noRoom(v, r)
	case engine.Delayed:
		return fmt.Sprintf("Workload is within its preemption delay window (%s) and may not trigger evictions before %s", r.Delay, Stamp(r.Until))
	case engine.MinRuntime:
		return "Work that could make room is within its minimum runtime until " + Stamp(r.Until)
	case engine.Guarded:
		return fmt.Sprintf("Work that could make room is guarded by PodDisruptionBudget %s, which allows too few evictions", r.Text)
	}
	return aboutTime(r)
}

// QueueFault says why a queue cannot run work.
func QueueFault(queue, pool string, r engine.Reason) string {
	switch {
	case r.Code == engine.NotALeaf:
		return fmt.Sprintf("Queue '%s' has child queues, and only a leaf queue runs work", queue)
	case r.Code == engine.InvalidQueue && r.Queue == queue:
		return fmt.Sprintf("Queue '%s' is invalid: %s", queue, r.Text)
	case r.Code == engine.InvalidQueue:
		return fmt.Sprintf("Queue '%s' is below queue '%s', which is invalid: %s", queue, r.Queue, r.Text)
	}
	message := fmt.Sprintf("Queue '%s' does not exist", queue)
	if r.Elsewhere {
		message += fmt.Sprintf(" in the %s node-pool", PoolName(pool))
	}
	if r.Queue != queue {
		message += fmt.Sprintf(", since its ancestor '%s' does not", r.Queue)
	}
	return message
}

// Summary returns all the verdict's reasons as one text, and says whether waiting can help.
func Summary(v engine.Verdict) string {
	messages := make([]string, len(v.Reasons))
	for i, r := range v.Reasons {
		messages[i] = strings.TrimSuffix(Message(v, r), ".")
	}
	slices.Sort(messages)
	summary := "Unable to schedule podgroup: " + strings.Join(messages, ". \n") + "."
	if len(messages) == 1 {
		summary = fmt.Sprintf("%s: %s.", Code(v.Reasons[0]), messages[0])
	}
	if Final(v) {
		return summary + " \nWaiting will not help."
	}
	return summary + " \nWaiting may help."
}

// Final reports whether something must be changed before the group can start.
func Final(v engine.Verdict) bool {
	return slices.ContainsFunc(v.Reasons, func(r engine.Reason) bool { return r.Final })
}

// WantsNodes reports whether more nodes are all that the group lacks in some
// pool, which is when autoscalers should see its pods as unschedulable.
func WantsNodes(v engine.Verdict) bool {
	return slices.ContainsFunc(v.Reasons, func(r engine.Reason) bool {
		return lacksNodes(r) && !slices.ContainsFunc(v.Reasons, func(other engine.Reason) bool {
			return !lacksNodes(other) && !lacksVictims(other) && (other.Pool == nil || r.Pool != nil && *other.Pool == *r.Pool)
		})
	})
}

func lacksNodes(r engine.Reason) bool {
	return r.Code == engine.NoRoom || r.Code == engine.TooLarge || r.Code == engine.NoDomain || r.Code == engine.Planned
}

func lacksVictims(r engine.Reason) bool {
	return slices.Contains([]engine.Code{
		engine.OverFairShare, engine.Delayed, engine.MinRuntime, engine.Guarded,
		engine.Contracted, engine.Outranked, engine.LaneKept, engine.Planned, engine.Promised,
	}, r.Code)
}

// PoolName returns a pool's name as users see it.
func PoolName(pool string) string { return cmp.Or(pool, api.DefaultNodePool) }

// Stamp writes a time as every message does: in UTC, rounded up to a second.
func Stamp(t time.Time) string { return t.Add(time.Second - 1).UTC().Format(time.RFC3339) }
