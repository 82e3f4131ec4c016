package why_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/inspect/contain"
	"allot.sh/allot/internal/inspect/replica"
	"allot.sh/allot/internal/inspect/view"
	"allot.sh/allot/internal/inspect/why"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

// stateWith returns a cluster with no nodes, in which one pod of the group team/g waits.
func stateWith(annotations map[string]string, reasons ...v2alpha2.Reason) *replica.State {
	group := &v2alpha2.PodGroup{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "g", UID: "g", Annotations: annotations},
		Spec:       v2alpha2.PodGroupSpec{Queue: "q"},
		Status:     v2alpha2.PodGroupStatus{SchedulingConditions: []v2alpha2.SchedulingCondition{{Reasons: reasons}}},
	}
	pod := podOf(1)
	pod.ObjectMeta = metav1.ObjectMeta{Namespace: "team", Name: "p", UID: "p", Annotations: map[string]string{api.PodGroupAnnotation: "g"}}
	fact := translate.Group(group, nil)
	state := &replica.State{Names: []string{"allot"}, Pods: []*corev1.Pod{pod}, Groups: map[model.GroupID]*v2alpha2.PodGroup{fact.ID: group}}
	state.Facts.Time, state.Facts.Settings = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC), model.DefaultSettings()
	state.Facts.Groups = []model.Group{fact}
	state.Facts.Pods = []model.Pod{translate.Pod(pod, translate.Membership{Group: "g"})}
	return state
}

func TestATenantIsToldTheRecordedVerdictByItsValues(t *testing.T) {
	values := func(r model.Reason) map[string]string {
		return map[string]string{api.VerdictAnnotation: translate.VerdictAnnotation(model.Verdict{Reasons: []model.Reason{r}})}
	}
	noRoom := v2alpha2.Reason{Reason: v2alpha2.ReasonPodSchedulingErrors, Message: "reworded"}
	noQueue := v2alpha2.Reason{Reason: v2alpha2.ReasonQueueDoesNotExist, Message: "reworded"}
	guarded := func(name string) v2alpha2.Reason {
		return v2alpha2.Reason{Reason: v2alpha2.ReasonDisruptionBudget, Message: "kept by " + name}
	}
	for name, c := range map[string]struct {
		annotations map[string]string
		reasons     []v2alpha2.Reason
		want        string
	}{
		"too large":              {values(model.Reason{Code: model.TooLarge, Final: true}), []v2alpha2.Reason{noRoom}, "never: reworded"},
		"no room":                {values(model.Reason{Code: model.NoRoom}), []v2alpha2.Reason{noRoom}, "not-yet: reworded"},
		"a fault with no values": {nil, []v2alpha2.Reason{noQueue}, "never: reworded"},
		"a fault in one pool":    {nil, []v2alpha2.Reason{noQueue, noRoom}, "not-yet: reworded"},
		"damaged values":         {map[string]string{api.VerdictAnnotation: `{"final":true,`}, []v2alpha2.Reason{noRoom}, "not-yet: reworded"},
		"its own guard":          {values(model.Reason{Code: model.Guarded, Text: "team/own"}), []v2alpha2.Reason{guarded("team/own")}, "kept by team/own"},
		"another's guard": {
			values(model.Reason{Code: model.Guarded, Text: "other/secret"}), []v2alpha2.Reason{guarded("other/secret")},
			"guarded by a PodDisruptionBudget in another namespace",
		},
		"a guard with no values": {nil, []v2alpha2.Reason{guarded("other/secret")}, "guarded by a PodDisruptionBudget,"},
	} {
		state := stateWith(c.annotations, c.reasons...)
		state.Unread = []string{"pods"}
		e := why.Group(t.Context(), view.New(state), "team", "g", why.Options{})
		got := fmt.Sprintf("%s: %s", e.Outlook, e.Blockers[0].Message)
		if !strings.Contains(got, c.want) || strings.Contains(digest(e), "secret") {
			t.Errorf("%s: got %q, want %q and no secret", name, got, c.want)
		}
	}
}

func TestATenantIsToldThePromisedStart(t *testing.T) {
	start := time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)
	state := stateWith(translate.HistoryAnnotations(model.History{Plan: model.Plan{Start: start, Due: start}}),
		v2alpha2.Reason{Reason: v2alpha2.ReasonContractNotEnded}, v2alpha2.Reason{Reason: v2alpha2.ReasonLatestStart, Message: "reworded"})
	state.Unread = []string{"pods"}
	if e := why.Group(t.Context(), view.New(state), "team", "g", why.Options{}); !e.LatestStart.Equal(start) || len(e.Blockers) != 1 {
		t.Errorf("got the start %v and the blockers %v, want %v and one", e.LatestStart, e.Blockers, start)
	}
}

// Only the trials of changes describe a group, and they run beside the caller.
func TestAPanicInATrialReachesTheCaller(t *testing.T) {
	state := stateWith(nil)
	state.Facts.Queues = []model.Queue{queue("q", "", 8, 0)}
	node := localcluster.Node("n", 8)
	node.Spec.Taints = []corev1.Taint{{Key: "reserved", Effect: corev1.TaintEffectNoSchedule}}
	state.Facts.Nodes = []model.Node{translate.Node(node)}
	state.Describe = func(*v2alpha2.PodGroup) model.Group { panic("a fault in the engine") }
	err := contain.Panic(func() { why.Group(t.Context(), view.New(state), "team", "g", why.Options{}) })
	if err == nil || !strings.Contains(err.Error(), "a fault in the engine") {
		t.Errorf("got %v, want the trial's panic", err)
	}
}
