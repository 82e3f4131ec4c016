package translate

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
)

func TestTermsAreReadOrNamedAsTheProblem(t *testing.T) {
	for _, c := range []struct{ contract, limit, want string }{
		{"8h", " 90m ", "8h0m0s 1h30m0s "},
		{"0", "", "0s 0s "},
		{"2d", "", `0s 0s allot.sh/min-runtime is "2d", not a duration`},
		{"-1h", "", `0s 0s allot.sh/min-runtime is "-1h"`},
		{"1h", "600", `1h0m0s 0s allot.sh/max-runtime is "600"`},
		{"", "0s", "0s 0s allot.sh/max-runtime is zero"},
		{"", "2000000h", "0s 87600h0m0s "},
	} {
		group := &v2alpha2.PodGroup{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{api.MinRuntimeAnnotation: c.contract}}}
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Annotations: map[string]string{api.PodSubmitterAnnotation: "ann", api.MaxRuntimeAnnotation: c.limit},
		}}
		g := Group(WithTermsOf(pod, group), nil)
		got := fmt.Sprint(g.Contract, " ", g.RunLimit, " ", g.Problem)
		if !strings.HasPrefix(got, c.want) || (g.Problem == "") != strings.HasSuffix(c.want, " ") || g.User != "ann" || len(group.Annotations) != 1 {
			t.Errorf("%+v: got %q for %q, and the group's own annotations are %v", c, got, g.User, group.Annotations)
		}
	}
}

func TestOnlyAVerifiedSubmitterIsAUser(t *testing.T) {
	for metadata, want := range map[string]string{
		`annotations: {submitter.allot.sh/podgroup: ada@example.com}, labels: {user: bob}`: "ada@example.com",
		`annotations: {submitter.allot.sh/podgroup: "system:serviceaccount:ci:deployer"}`:  "system:serviceaccount:ci:deployer",
		`annotations: {submitter.allot.sh/podgroup: "system:serviceaccount:lab:spare"}`:    "namespace:lab",
		`annotations: {submitter.allot.sh/job: ada}`:                                       "namespace:lab",
		`labels: {user: bob}`: "namespace:lab",
	} {
		if got := Group(parse[v2alpha2.PodGroup](t, "metadata: {namespace: lab, "+metadata+"}"), nil).User; got != want {
			t.Errorf("%s: got %q, want %q", metadata, got, want)
		}
	}
}

func TestTimingSurvivesBeingStored(t *testing.T) {
	at := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	h := model.History{
		Overtook: at.Add(time.Millisecond), Ran: 90*time.Minute + 7*time.Millisecond, Counted: at.Add(time.Minute),
		Plan: model.Plan{Nodes: []string{"a", "b"}, Due: at.Add(time.Hour), Start: at.Add(time.Hour + 30*time.Second)},
	}
	const version1 = `{"version":1,"overtook":"2026-03-01T12:00:00.001Z","ranSeconds":5400.007,"counted":"2026-03-01T12:01:00Z",` +
		`"plan":{"nodes":["a","b"],"due":"2026-03-01T13:00:00Z","start":"2026-03-01T13:00:30Z"}}`
	for _, stored := range []map[string]string{HistoryAnnotations(h), {api.HistoryAnnotation: version1}} {
		if got := readHistory(stored); !reflect.DeepEqual(got, h) {
			t.Errorf("%v reads as %+v", stored, got)
		}
	}
	for _, text := range []string{"{", strings.Replace(version1, `"version":1`, `"version":2`, 1), `{"version":1,"ranSeconds":-5}`} {
		if got := readHistory(map[string]string{api.HistoryAnnotation: text}); !reflect.DeepEqual(got, model.History{}) {
			t.Errorf("%s reads as %+v", text, got)
		}
	}

	for i := range 10_000 {
		h.Plan.Nodes = append(h.Plan.Nodes, fmt.Sprint("node-", i))
	}
	stored := HistoryAnnotations(h)
	if got := readHistory(stored); got.Ran != h.Ran || got.Plan.Nodes != nil || stored[api.LatestStartAnnotation] != "2026-03-01T13:00:30Z" {
		t.Errorf("a plan too large to store left %v", stored)
	}
}

func TestAnInterruptionSurvivesBeingStored(t *testing.T) {
	const version1 = `{"version":1,"interrupted":true}`
	h := model.History{Interrupted: true}
	if got := HistoryAnnotations(h)[api.HistoryAnnotation]; got != version1 {
		t.Errorf("it is stored as %s", got)
	}
	if got := readHistory(map[string]string{api.HistoryAnnotation: version1}); !reflect.DeepEqual(got, h) {
		t.Errorf("it reads as %+v", got)
	}
}

func TestDrainCauses(t *testing.T) {
	triggers := DrainTriggers{Conditions: []string{"GPUProblem", "Ready=Unknown"}, Taints: []string{"sick", "repair=now"}}
	condition := func(kind corev1.NodeConditionType, status corev1.ConditionStatus) *corev1.Node {
		return &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: kind, Status: status, Reason: "Xid"}}}}
	}
	taint := func(key, value string) *corev1.Node {
		return &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: key, Value: value, Effect: corev1.TaintEffectNoSchedule}}}}
	}
	for node, want := range map[*corev1.Node]string{
		condition("GPUProblem", "True"): "condition GPUProblem is True: Xid", condition("GPUProblem", "False"): "",
		condition("Ready", "Unknown"): "condition Ready is Unknown: Xid", condition("Ready", "True"): "",
		taint("sick", "x"): "taint sick=x:NoSchedule", taint("repair", "now"): "taint repair=now:NoSchedule", taint("repair", "later"): "",
		{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{api.DrainAnnotation: ""}}}: "no reason was given",
	} {
		if sign := triggers.Sign(node); sign != "" && (triggers.Cause(node) != "" || !triggers.Undecided(node)) {
			t.Errorf("a node with a %s drains or stays open before its turn is decided", sign)
		}
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, api.DrainTurnAnnotation, api.TurnGranted)
		if got := triggers.Cause(node); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
