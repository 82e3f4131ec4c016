package gateway

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/yaml"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
)

// A ticket's name is its tenant, its class and a number.
func TestLineIsFair(t *testing.T) {
	for _, c := range []struct {
		name, arrive, want string
		limit              int
	}{
		{"tenants take turns", "ax1 ax2 ax3 bx1 bx2 cx1", "ax1 bx1 cx1 ax2 bx2 ax3", 9},
		{"the tenant with the most loses its newest", "ax1 ax2 ax3 bx1 ax4", "ax3! ax4! ax1 bx1 ax2", 3},
		{"what does not fit holds up nothing else", "aL1 ax2 bL1 bx2", "ax2 bx2", 9},
		{"nobody may park", "ax1", "ax1!", 0},
	} {
		l, names := &line{limit: c.limit, refused: map[string]bool{"x": true, "L": true}}, map[*ticket]string{}
		var got []string
		for name := range strings.FieldsSeq(c.arrive) {
			next := &ticket{tenant: name[:1], class: name[1:2], signal: make(chan error, 1)}
			names[next] = name
			l.locked(func() { l.park(next) })
			for waiting, name := range names {
				if len(waiting.signal) > 0 && <-waiting.signal != nil {
					got = append(got, name+"!")
				}
			}
		}
		for l.nudge(); l.turn != nil; {
			if <-l.turn.signal; l.turn.class == "L" {
				l.locked(func() { l.turn, l.refused["L"] = nil, true })
			} else {
				got = append(got, names[l.turn])
				l.locked(func() { l.remove(l.turn, true) })
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", c.name, got, c.want)
		}
	}
}

// Room for one small request comes each second, on a clock that is not the machine's.
func TestOnlyALineThatStandsStillRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const patience = 2500 * time.Millisecond
		l, began := &line{limit: 1000, patience: patience}, time.Now()
		var room, served atomic.Int64
		var mu sync.Mutex
		var waiting sync.WaitGroup
		refused := map[string]time.Duration{}
		arrive := func(tenant, class string) {
			waiting.Go(func() {
				err := l.enter(t.Context(), tenant, class, func() error {
					if class == "large" || !room.CompareAndSwap(1, 0) {
						return fault.Full.Errorf("no room")
					}
					served.Add(1)
					return nil
				})
				mu.Lock()
				defer mu.Unlock()
				if err != nil {
					refused[tenant+" "+class] = time.Since(began)
				}
			})
			synctest.Wait()
		}
		arrive("ada", "large")
		for _, tenant := range []string{"bob", "cy", "dee", "eve"} {
			for range 50 {
				arrive(tenant, "small")
			}
		}
		for range 199 {
			time.Sleep(time.Second)
			room.Store(1)
			l.nudge()
			synctest.Wait()
		}
		waiting.Wait()
		want := map[string]time.Duration{"ada large": patience, "eve small": 199*time.Second + patience}
		if served.Load() != 199 || !maps.Equal(refused, want) {
			t.Errorf("%d were served, and these refused: %v", served.Load(), refused)
		}
	})
}

func TestOpenAPIMatchesTheCode(t *testing.T) {
	var document struct {
		Paths      map[string]map[string]json.RawMessage
		Components struct {
			Schemas map[string]struct{ Properties map[string]json.RawMessage }
		}
	}
	if err := yaml.Unmarshal(openAPI, &document); err != nil {
		t.Fatal(err)
	}
	var described []string
	for path, methods := range document.Paths {
		for method := range methods {
			if prefix, everyMethod := strings.CutSuffix(path, "{path}"); method != "parameters" && everyMethod {
				described = append(described, prefix)
			} else if method != "parameters" {
				described = append(described, strings.ToUpper(method)+" "+path)
			}
		}
	}
	if served := slices.Sorted(maps.Keys(new(gateway).api())); !slices.Equal(served, slices.Sorted(slices.Values(described))) {
		t.Errorf("served: %v\ndescribed: %v", served, described)
	}
	for _, value := range []any{
		sandbox.Template{}, sandbox.Probe{}, sandbox.Limits{}, sandbox.Idle{}, sandbox.Creation{}, sandbox.Suspension{}, sandbox.Sandbox{},
		sandbox.Expiry{}, sandbox.Usage{}, sandbox.Amounts{}, sandbox.Container{}, sandbox.ContainerLimits{}, sandbox.Credential{},
		guest.Exec{}, guest.Event{}, guest.Size{}, guest.Status{}, guest.Receipt{}, guest.Kill{}, guest.Entry{}, guest.Watch{}, guest.Change{},
		fault.Error{},
	} {
		kind := reflect.TypeOf(value)
		var fields []string
		for _, field := range reflect.VisibleFields(kind) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				fields = append(fields, name)
			}
		}
		if described := slices.Sorted(maps.Keys(document.Components.Schemas[kind.Name()].Properties)); !slices.Equal(described, slices.Sorted(slices.Values(fields))) {
			t.Errorf("%s has %v, and is described with %v", kind, fields, described)
		}
	}
}
