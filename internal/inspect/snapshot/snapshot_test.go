package snapshot

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/model"
)

var taken = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

// filled returns facts in which every field has a value, each as far as possible its own.
func filled() engine.Snapshot {
	var s engine.Snapshot
	serial := 0
	var fill func(v reflect.Value)
	fill = func(v reflect.Value) {
		serial++
		switch v.Kind() {
		case reflect.String:
			v.SetString(fmt.Sprint("text", serial))
		case reflect.Bool:
			v.SetBool(true)
		case reflect.Uint8:
			v.SetUint(1)
		case reflect.Float64:
			v.SetFloat(float64(serial) / 8)
		case reflect.Map:
			v.Set(reflect.ValueOf(map[string]string{"asked": fmt.Sprint("text", serial)}))
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem())
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0))
		case reflect.Array:
			for i := range v.Len() {
				fill(v.Index(i))
			}
		case reflect.Struct:
			if v.Type() == reflect.TypeFor[time.Time]() {
				v.Set(reflect.ValueOf(taken.Add(time.Duration(serial) * time.Second)))
				return
			}
			for _, field := range v.Fields() {
				fill(field)
			}
		default:
			v.SetInt(int64(serial))
		}
	}
	fill(reflect.ValueOf(&s).Elem())
	s.DisruptionBudgets[0].Pods[0].Key = "asked"
	return s
}

func written(t *testing.T, s engine.Snapshot, hideNames bool) string {
	t.Helper()
	var text strings.Builder
	if err := Write(&text, s, hideNames); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func opened(t *testing.T, text string) engine.Snapshot {
	t.Helper()
	s, err := Read("f", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return *s
}

func TestEveryFactIsStored(t *testing.T) {
	want := filled()
	if got := opened(t, written(t, want, false)); !reflect.DeepEqual(got, want) {
		t.Errorf("a field of the engine's facts has no key in form.go or form_work.go:\n got %+v\nwant %+v", got, want)
	}
}

// The fixture has every key of version 1, and is never written again.
func TestVersion1OpensWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/version1.json")
	if err != nil {
		t.Fatal(err)
	}
	s := opened(t, "\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n"))
	if got := written(t, s, false); got != string(text) {
		t.Errorf("something was lost or renamed:\n%s", got)
	}
	if g := s.Groups[0]; g.Preemptibility != model.SemiPreemptible || g.Mobility != model.MoveAlways || s.Pods[0].Phase != model.Gated {
		t.Errorf("a word has changed its meaning: %+v", g)
	}
}

// The fixture has the keys that reservations and urgent drains added to version 1, and is never written again.
func TestReservationsAndInterruptionsKeepTheirKeys(t *testing.T) {
	text, err := os.ReadFile("testdata/reservations.json")
	if err != nil {
		t.Fatal(err)
	}
	want := booked()
	if diff := cmp.Diff(want, opened(t, string(text))) + cmp.Diff(string(text), written(t, want, false)); diff != "" {
		t.Error(diff)
	}
}

func booked() engine.Snapshot {
	start, end := taken.Add(time.Hour), taken.Add(3*time.Hour)
	return engine.Snapshot{
		Time:   taken,
		Groups: []model.Group{{ID: "secret/job", Queue: "secret-team", History: model.History{Interrupted: true}}},
		Reservations: []model.Reservation{
			{
				Name: "secret-paper", Created: taken, Start: start, End: end, Queue: "secret-team", GPUs: 8 * model.OneGPU,
				Selector: model.Selector{{Key: "secret/model", Operator: model.In, Values: []string{"secret-h100"}}},
				Within:   model.Locality{Topology: "secret-fabric", Required: "secret-rack"},
				Grant:    model.Grant{Nodes: []string{"secret-node"}, GPUs: 8 * model.OneGPU, Due: start.Add(-10 * time.Minute)},
			},
			{
				Name: "secret-repair", Created: taken, Start: start, End: end, Maintenance: "secret fans", Forced: true,
				Names: []string{"secret-node"}, Problem: "secret is wrong", Refused: true,
			},
		},
	}
}

func TestHiddenNamesKeepWhatReservationsMean(t *testing.T) {
	text := written(t, booked(), true)
	s := opened(t, text)
	paper, repair := s.Reservations[0], s.Reservations[1]
	sameNames := paper.Queue == s.Groups[0].Queue && paper.Grant.Nodes[0] == repair.Names[0]
	if strings.Contains(text, "secret") || !sameNames || repair.Queue != "" || repair.Maintenance == "" || !s.Groups[0].History.Interrupted {
		t.Errorf("got:\n%s", text)
	}
}

func crowded() engine.Snapshot {
	s := engine.Snapshot{Time: taken, Settings: model.DefaultSettings()}
	gpu := model.Size{Amounts: model.Amounts{model.GPU: model.OneGPU}}
	for name, generation := range map[string]string{"secret-old": "7", "secret-new": "9", "secret-newer": "10"} {
		s.Nodes = append(s.Nodes, model.Node{Name: name, Slots: 9, Size: gpu, Labels: map[string]string{"secret/generation": generation}})
	}
	all := model.Amounts{model.Unlimited, model.Unlimited, model.Unlimited}
	s.Queues = []model.Queue{{Name: "secret-team", Quota: all, Limit: all, ReclaimMinRuntime: new(time.Duration(0))}}
	s.Groups = []model.Group{{ID: "secret/job", Queue: "secret-team", User: "secret-user", Min: 1}, {ID: "secret/bad", Problem: "secret is wrong"}}
	s.Pods = []model.Pod{{
		PodInfo: model.PodInfo{ID: "secret-uid", Namespace: "secret", Name: "secret-pod", Group: "secret/job", Labels: map[string]string{"token": "hunter2"}},
		Needs: model.Needs{Size: gpu, Nodes: model.NodeRules{Required: []model.NodeTerm{
			{Labels: model.Selector{{Key: "secret/generation", Operator: model.GreaterThan, Values: []string{"9"}}}},
		}}},
	}}
	return s
}

func TestLabelsThatNoRuleAsksAboutAreLeftOut(t *testing.T) {
	s := crowded()
	if text := written(t, s, false); strings.Contains(text, "hunter2") || len(s.Pods[0].Labels) != 1 {
		t.Errorf("the label was stored, or taken from its source:\n%s", text)
	}
}

func TestHiddenNamesGiveTheSameDecisions(t *testing.T) {
	source := crowded()
	text := written(t, source, true)
	if strings.Contains(text, "secret") || source.Groups[0].User != "secret-user" {
		t.Fatalf("a name was stored, or changed in its source:\n%s", text)
	}
	hidden := opened(t, text)
	if d := hidden.Queues[0].ReclaimMinRuntime; d == nil || *d != 0 {
		t.Errorf("a stated zero became %v", d)
	}
	starts := engine.Restore(&hidden, nil).Pass(taken).Starts
	for i, n := range source.Nodes {
		if n.Name == "secret-newer" && (len(starts) != 1 || starts[0].Pods[0].Node != hidden.Nodes[i].Name) {
			t.Errorf("got %+v, want a start on %s", starts, hidden.Nodes[i].Name)
		}
	}
}

func TestHiddenNamesKeepWhatPoliciesMean(t *testing.T) {
	source := crowded()
	source.Groups[0].Class, source.Groups[1].Class = "secret-class", "system-node-critical"
	source.Policies = []model.Policy{{Name: "secret-policy", Queues: []string{"secret-team"}, Classes: []string{"secret-class"}, JobsPerUser: new(0)}}
	text := written(t, source, true)
	s := opened(t, text)
	p := s.Policies[0]
	sameNames := p.Queues[0] == s.Queues[0].Name && p.Classes[0] == s.Groups[0].Class
	if strings.Contains(text, "secret") || !sameNames || !model.IsSystemClass(s.Groups[1].Class) || p.JobsPerUser == nil {
		t.Errorf("got:\n%s", text)
	}
}

func TestBadFiles(t *testing.T) {
	const head = `{"kind":"AllotSnapshot","version":1,"time":"2026-01-01T00:00:00Z",`
	for text, want := range map[string]string{
		"":                                             "line 1: not a whole snapshot",
		head + "\n\n":                                  "line 3: not a whole snapshot",
		head + `"nodes":[{"slots":"9"}]}`:              `nodes: item 1: slots: "9" is not written like 0`,
		`{"kind":"Pod"}`:                               "not a file that",
		`{"kind":"AllotSnapshot","version":2}`:         "the snapshot has version 2",
		`{"kind":"AllotSnapshot","version":1}`:         "time: is missing",
		head + `"pods":[{"phase":"asleep"}]}`:          `pods: item 1: phase: "asleep" is not one of`,
		head + `"nodes":[{"size":{"microGPUs":-1}}]}`:  "nodes: item 1: size: microGPUs: -1 is not between",
		head + `"queues":[{"name":"a"},{"name":"a"}]}`: "queues: item 2:",
	} {
		if _, err := Read("f", strings.NewReader(text)); err == nil || !strings.HasPrefix(err.Error(), "f: "+want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	var seed bytes.Buffer
	if err := Write(&seed, crowded(), false); err != nil {
		f.Fatal(err)
	}
	f.Add(seed.String())
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := Read("f", strings.NewReader(text)); err == nil {
			opened(t, written(t, *s, true))
		}
	})
}
