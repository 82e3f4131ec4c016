//go:build nvml

package nodeagent

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/nodeagent/gpu"
)

// Pods a and b have a quarter and a half of GPU 0, and c has GPU 1.
const (
	a types.UID = "aaaaaaaa-0000-0000-0000-000000000000"
	b types.UID = "bbbbbbbb-0000-0000-0000-000000000000"
	c types.UID = "cccccccc-0000-0000-0000-000000000000"

	pidA, pidAToo, pidB, pidC, pidOfHost = 1, 2, 3, 4, 5
)

type meterRig struct {
	*machine
	meter *meter
	held  holdings
}

func newMeterRig(t *testing.T) *meterRig {
	m := newMachine(t)
	m.addProcess(t, pidA, "0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod"+strings.ReplaceAll(string(a), "-", "_")+".slice/cri-containerd-1.scope")
	m.addProcess(t, pidAToo, "0::/kubepods/pod"+string(a)+"/1/kubepods/pod"+string(b)+"/nested")
	m.addProcess(t, pidB, "5:devices:/kubepods/besteffort/pod"+string(b)+"/2\n0::/")
	m.addProcess(t, pidC, "0::/kubepods/pod"+string(c)+"/3")
	m.addProcess(t, pidOfHost, "0::/system.slice/mps.service")
	return &meterRig{m, &meter{Host: m.Host}, holdings{{a, "GPU-0"}: cardMiB * gpu.MiB / 4, {b, "GPU-0"}: cardMiB * gpu.MiB / 2, {c, "GPU-1"}: 0}}
}

func (r *meterRig) sample(now time.Time) []error {
	var pods []*pod
	for _, uid := range []types.UID{a, b, c} {
		pods = append(pods, &pod{metav1.ObjectMeta{Namespace: "team", Name: string(uid[:1]), UID: uid}})
	}
	return r.meter.sample(r.held, pods, now)
}

// metrics returns the values of each metric, as "gpu/pod=value ...".
func (r *meterRig) metrics(t *testing.T) map[string]string {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(r.meter)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]string{}
	for _, family := range families {
		var values []string
		for _, metric := range family.GetMetric() {
			labels := map[string]string{}
			for _, label := range metric.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			values = append(values, fmt.Sprintf("%s/%s=%.0f", labels["gpu"], labels["pod"], metric.GetGauge().GetValue()))
		}
		all[family.GetName()] = strings.Join(values, " ")
	}
	return all
}

func (r *meterRig) wantMetrics(t *testing.T, want map[string]string) {
	t.Helper()
	got := r.metrics(t)
	for name := range want {
		if got[name] != want[name] {
			t.Errorf("%s is %q, want %q", name, got[name], want[name])
		}
	}
}

func (r *meterRig) idle(since time.Time) (names string) {
	for _, uid := range slices.Sorted(maps.Keys(r.meter.idle(since))) {
		names += string(uid[:1])
	}
	return names
}

func TestUseIsAttributedToPods(t *testing.T) {
	r := newMeterRig(t)
	shared := r.cards[0]
	shared.percent = 90
	shared.compute = []nvml.ProcessInfo{{Pid: pidA, UsedGpuMemory: 100}, {Pid: pidOfHost, UsedGpuMemory: 7}, {Pid: 99, UsedGpuMemory: 9}}
	shared.graphics = []nvml.ProcessInfo{{Pid: pidA, UsedGpuMemory: 100}, {Pid: pidB, UsedGpuMemory: math.MaxUint64}}
	shared.mps = []nvml.ProcessInfo{{Pid: pidAToo, UsedGpuMemory: 20}, {Pid: pidB, UsedGpuMemory: 300}}
	shared.samples = []nvml.ProcessUtilizationSample{
		{Pid: pidA, TimeStamp: 2, SmUtil: 25}, {Pid: pidA, TimeStamp: 1, SmUtil: 80}, {Pid: pidAToo, TimeStamp: 2, SmUtil: 5}, {Pid: pidB, TimeStamp: 2, SmUtil: 20},
	}
	r.sample(time.Now())
	r.wantMetrics(t, map[string]string{
		"gpu_fractioning_gpu_memory_used_bytes":                 "0/a=120 0/b=300 1/c=0",
		"gpu_fractioning_gpu_sm_utilization_percent":            "0/a=30 0/b=20 1/c=0",
		"gpu_fractioning_gpu_sm_utilization_percent_normalized": "0/a=100 0/b=40 1/c=0",
		"allot_gpu_utilization_percent":                         "0/=90 1/=0",
		"allot_gpu_memory_used_bytes":                           "0/=5000 1/=5000",
		"allot_gpu_memory_total_bytes":                          "0/=17179869184 1/=17179869184",
	})

	// Samples count once, and a pod that has gone leaves no series.
	delete(r.held, tenancy{c, "GPU-1"})
	r.sample(time.Now())
	r.wantMetrics(t, map[string]string{"gpu_fractioning_gpu_sm_utilization_percent": "0/a=0 0/b=0"})
}

func TestWhatCannotBeMeasuredIsNotZero(t *testing.T) {
	r := newMeterRig(t)
	r.cards[0].GetUtilizationRatesFunc = func() (nvml.Utilization, nvml.Return) { return nvml.Utilization{}, nvml.ERROR_GPU_IS_LOST }
	r.cards[1].GetProcessUtilizationFunc = func(uint64) ([]nvml.ProcessUtilizationSample, nvml.Return) { return nil, nvml.ERROR_NOT_SUPPORTED }
	if first, second := r.sample(time.Now()), r.sample(time.Now()); !strings.Contains(fmt.Sprint(first), "GPU-0") || second != nil {
		t.Errorf("the errors are %v and then %v, want one", first, second)
	}
	r.wantMetrics(t, map[string]string{
		"allot_gpu_up": "0/=0 1/=1", "allot_gpu_utilization_percent": "1/=0",
		"gpu_fractioning_gpu_memory_used_bytes": "1/c=0", "gpu_fractioning_gpu_sm_utilization_percent": "",
	})

	r.sample(time.Now().Add(-time.Hour)) // and none since
	r.wantMetrics(t, map[string]string{"allot_gpu_up": "0/=0 1/=0", "allot_pod_gpu_idle_seconds": ""})
}

func TestWhoIsIdle(t *testing.T) {
	working := func(samples ...nvml.ProcessUtilizationSample) func(*meterRig) {
		return func(r *meterRig) {
			for i := range samples {
				samples[i].TimeStamp = 1
			}
			r.cards[0].samples, r.cards[0].percent = samples, 50
		}
	}
	for name, test := range map[string]struct {
		change func(*meterRig)
		want   string
	}{
		"memory is not work":      {func(r *meterRig) { r.cards[0].compute = []nvml.ProcessInfo{{Pid: pidA, UsedGpuMemory: 1}} }, "abc"},
		"one of two computes":     {working(nvml.ProcessUtilizationSample{Pid: pidA, SmUtil: 1}), "bc"},
		"one only decodes":        {working(nvml.ProcessUtilizationSample{Pid: pidB, DecUtil: 1}), "ac"},
		"MPS works for somebody":  {working(nvml.ProcessUtilizationSample{Pid: pidA, SmUtil: 1}, nvml.ProcessUtilizationSample{Pid: pidOfHost, SmUtil: 9}), "c"},
		"no process is to blame":  {working(), "c"},
		"a second GPU is at work": {func(r *meterRig) { r.held[tenancy{a, "GPU-1"}], r.cards[1].percent = 1, 1 }, "b"},
		"a GPU cannot be read": {func(r *meterRig) {
			r.cards[1].GetMemoryInfoFunc = func() (nvml.Memory, nvml.Return) { return nvml.Memory{}, nvml.ERROR_UNKNOWN }
		}, "ab"},
	} {
		r := newMeterRig(t)
		test.change(r)
		if r.sample(time.Now()); r.idle(time.Now()) != test.want {
			t.Errorf("%s: the idle pods are %q, want %q", name, r.idle(time.Now()), test.want)
		}
	}
}

func TestWorkRestartsTheIdleClock(t *testing.T) {
	r, start := newMeterRig(t), time.Now()
	for minute, percent := range []uint32{0, 1, 0, 0} {
		r.cards[1].percent = percent
		r.sample(start.Add(time.Duration(minute) * time.Minute))
	}
	if early, late := r.idle(start.Add(time.Minute)), r.idle(start.Add(2*time.Minute)); early != "ab" || late != "abc" {
		t.Errorf("%q have been idle since the first minute, and %q since the second", early, late)
	}
}
