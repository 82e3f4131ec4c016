package engine_test

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/model"
)

// A copy that has been through JSON must hold the same facts as its original, and decide the same.
func TestRestoredSnapshotDecidesAlike(t *testing.T) {
	decided, booked := 0, 0
	for seed := range uint64(40) {
		w, a := newWorld(), author{Rand: rand.New(rand.NewPCG(seed, 0)), booking: seed%2 == 1}
		if script, err := w.play(a.write()); err != nil {
			t.Fatalf("%v, after:\n%s", err, script)
		}
		for _, p := range inOrder(w.pods) {
			if p.Node == "n0" {
				delete(w.pods, p.ID) // so that there is something to decide
			}
		}
		original := w.fresh()
		taken, stored := original.Snapshot(), engine.Snapshot{}
		taken.Time = w.now
		text, err := json.Marshal(taken)
		if err == nil {
			err = json.Unmarshal(text, &stored)
		}
		if err != nil {
			t.Fatal(err)
		}
		restored := engine.Restore(&stored, w)
		want, got := original.Pass(w.now), restored.Pass(w.now)
		if want, got := original.Bookings(), restored.Bookings(); !reflect.DeepEqual(want, got) {
			t.Fatalf("seed %d: the original has the reservations\n%+v\nand the copy\n%+v", seed, want, got)
		}
		booked += len(stored.Reservations)
		if !reflect.DeepEqual(want.Starts, got.Starts) || len(want.Claims) != len(got.Claims) {
			t.Fatalf("seed %d: the original decides\n%+v\nand the copy\n%+v", seed, want, got)
		}
		decided += len(want.Starts) + len(want.Claims)

		// What has been decided is in the next snapshot, and so is not decided again.
		after := original.Snapshot()
		again := engine.Restore(&after, w)
		for _, share := range original.Shares() {
			if copied := again.Share(share.Queue); copied.Allocated != share.Allocated {
				t.Fatalf("seed %d: %s holds %v, and %v in the copy", seed, share.Queue, share.Allocated, copied.Allocated)
			}
		}
	}
	if decided == 0 || booked == 0 {
		t.Fatal("no seed left anything to decide, or none a reservation")
	}
}

func TestSnapshotKeepsAllOfAPodsNeeds(t *testing.T) {
	term := model.PodTerm{TopologyKey: "rack", Namespaces: []string{"a"}}
	needs := model.Needs{
		Size: model.Size{Amounts: model.Amounts{1, 2, 0}}, Ports: []model.Port{{Number: 80}},
		Nodes: model.NodeRules{Tolerations: []model.Toleration{{Key: "k"}}}, Pods: []model.PodRule{{Pods: term, Away: true, Weight: 3}},
		Spread: []model.SpreadRule{{Pods: term, MaxSkew: 1}}, Fraction: model.Fraction{Devices: 1, Share: 5}, OtherGPUs: 7, Stocked: true,
	}
	for i, value := 0, reflect.ValueOf(needs); i < value.NumField(); i++ {
		if value.Field(i).IsZero() {
			t.Fatalf("set Needs.%s here, and see that shape.needs gives it back", value.Type().Field(i).Name)
		}
	}
	e := engine.New(model.DefaultSettings())
	e.SetPod(model.Pod{PodInfo: model.PodInfo{ID: "p", Group: "g"}, Needs: needs})
	if got := e.Snapshot().Pods[0].Needs; !reflect.DeepEqual(got, needs) {
		t.Fatalf("got %+v, want %+v", got, needs)
	}
}
