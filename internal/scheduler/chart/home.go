package chart

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

// A PodGroup's spec.queue and pool label say first what it asks for, and later
// where it is charged. api.HomeAnnotation keeps the two apart, so that showing
// the outcome never changes the request.
type homeRecord struct {
	Version int        `json:"version"`
	Asked   homeFields `json:"asked"`
	Written homeFields `json:"written"`
}

const homeVersion = 1

// homeFields are the values of spec.queue and the pool label.
type homeFields struct {
	Queue string `json:"queue,omitempty"`
	Pool  string `json:"pool,omitempty"`
}

// askedHome returns what a group asks for. A field that someone has changed since Allot wrote it is a new request.
func askedHome(group *v2alpha2.PodGroup) homeFields {
	asked := homeFields{translate.Clip(group.Spec.Queue, maxName), group.Labels[api.NodePoolLabel]}
	var record homeRecord
	if text := group.Annotations[api.HomeAnnotation]; text == "" || json.Unmarshal([]byte(text), &record) != nil || record.Version != homeVersion {
		return asked
	}
	if asked.Queue == record.Written.Queue {
		asked.Queue = translate.Clip(record.Asked.Queue, maxName)
	}
	if asked.Pool == record.Written.Pool {
		asked.Pool = translate.Clip(record.Asked.Pool, maxName)
	}
	return asked
}

// AsksSameHome reports whether two groups name the same queue and pool, wherever they are charged.
func AsksSameHome(a, b *v2alpha2.PodGroup) bool { return askedHome(a) == askedHome(b) }

// ShowsHome reports whether a group already says that it is charged to a home.
func ShowsHome(group *v2alpha2.PodGroup, home model.Home) bool {
	return group.Spec.Queue == home.Queue && poolLabel(PoolOf(group)) == home.Pool
}

// WithHome returns a copy of a group that shows a home, and asks for what it did before.
func WithHome(group *v2alpha2.PodGroup, home model.Home) *v2alpha2.PodGroup {
	record, next := homeRecord{homeVersion, askedHome(group), homeFields{home.Queue, home.Pool}}, group.DeepCopy()
	next.Spec.Queue = home.Queue
	delete(next.Labels, api.QueueLabel)
	if len(home.Queue) <= validation.LabelValueMaxLength {
		metav1.SetMetaDataLabel(&next.ObjectMeta, api.QueueLabel, home.Queue)
	}
	delete(next.Labels, api.NodePoolLabel)
	if home.Pool != "" {
		metav1.SetMetaDataLabel(&next.ObjectMeta, api.NodePoolLabel, home.Pool)
	}
	delete(next.Annotations, api.HomeAnnotation)
	if record.Asked != record.Written {
		text, _ := json.Marshal(record) // strings cannot fail
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, api.HomeAnnotation, string(text))
	}
	if record.Asked.Pool == api.UnassignedNodePool {
		// KAI's resource manager set these for its walk from pool to pool. They would hide the group from autoscalers.
		next.Spec.SchedulingBackoff, next.Spec.MarkUnschedulable = nil, nil
	}
	return next
}
