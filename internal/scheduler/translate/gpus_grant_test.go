package translate

import (
	"reflect"
	"strings"
	"testing"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
)

func grantOf(annotations string) (*GPUGrant, string) {
	return GPUGrantOf(gpuPod(annotations, "runai-gpu-group/a=a runai-gpu-group/b=b", "").ObjectMeta, "main")
}

func TestSoundGrants(t *testing.T) {
	const device, cdi = " nv/main.gpus.devices=GPU-a1", "k8s.device-plugin.nvidia.com/gpu=GPU-b2"
	for annotations, want := range map[string]GPUGrant{
		"nv/main.gpu-memory.request=1000M" + device:                            {RequestMiB: 954, LimitMiB: 954},
		"nv/main.gpu-memory.limit=2Gi" + device:                                {RequestMiB: 2048, LimitMiB: 2048},
		"nv/main.gpu-memory.request=1Gi nv/main.gpu-memory.limit=2Gi" + device: {RequestMiB: 1024, LimitMiB: 2048},
		"gpu-fraction=0.25 nv/main.gpu-compute.mode=sm-sharing" + device:       {Share: 250_000, LimitShare: 250_000, SMSharing: true},
		"gpu-fraction=0.25 gpu-fraction.limit=0.5" + device:                    {Share: 250_000, LimitShare: 500_000},
		"gpu-fraction=0.25 nv/side.gpu-memory.limit=lots" + device:             {Share: 250_000, LimitShare: 250_000},
		"nv/main.gpu-memory.limit=1Mi" + device + "," + cdi: {
			RequestMiB: 1, LimitMiB: 1, Devices: "GPU-a1," + cdi, UUIDs: []string{"GPU-a1", "GPU-b2"}, CDI: []string{cdi},
		},
	} {
		if want.Groups, want.Enforcement = []string{"a", "b"}, api.EnforcedByNone; want.Devices == "" {
			want.Devices, want.UUIDs = "GPU-a1", []string{"GPU-a1"}
		}
		if got, problem := grantOf(annotations); problem != "" || !reflect.DeepEqual(got, &want) {
			t.Errorf("%s: got %+v and problem %q, want %+v", annotations, got, problem, want)
		}
	}
	for _, annotations := range []string{"", "gpu-fraction=0.5", "nv/main.gpu-compute.mode=sm-sharing", "nv/main-2.gpus.devices=GPU-a1"} {
		if got, problem := grantOf(annotations); got != nil || problem != "" {
			t.Errorf("%s: got %+v and problem %q, want no grant", annotations, got, problem)
		}
	}
}

var refusedGrants = map[string]string{
	"nv/main.gpu-memory.request=1Ki":                              `request is "1Ki"`,
	"nv/main.gpu-memory.request=1e999999999":                      `request is "1e999999999"`,
	"nv/main.gpu-memory.request=2Gi nv/main.gpu-memory.limit=1Gi": "is above",
	"nv/main.gpu-memory.request=1Gi":                              "gpus.devices is missing",
	"nv/main.gpu-memory.requests=1Gi":                             "is not one that Allot knows",
	"nv/main.gpus.devices=GPU-a1":                                 "request is missing",
	"gpu-fraction=0.5 nv/main.gpus.devices=":                      "distinct GPU UUIDs",
	"gpu-fraction=0.5 nv/main.gpus.devices=GPU-a1,GPU-a1":         "distinct GPU UUIDs",
	"gpu-fraction=0.5 nv/main.gpus.devices=GPU-a1,0":              "distinct GPU UUIDs",
	"gpu-fraction=0.5 nv/main.gpus.devices=other.com/gpu=GPU-a1":  "distinct GPU UUIDs",
	"nv/main.gpus.devices=GPU-a1 nv/main.gpu-compute.mode=":       "not time-slicing or sm-sharing",
	"nv/main.gpus.devices=GPU-a1 allot.sh/gpu-enforcement=Driver": "not driver, mps or none",
}

func TestRefusedGrants(t *testing.T) {
	for annotations, want := range refusedGrants {
		if _, problem := grantOf(annotations); !strings.Contains(problem, want) {
			t.Errorf("%s: the problem is %q, want %q in it", annotations, problem, want)
		}
	}
}

func FuzzGrant(f *testing.F) {
	for annotations := range refusedGrants {
		f.Add(annotations)
	}
	f.Add("nv/main.gpu-memory.limit=2Gi nv/main.gpus.devices=GPU-a1,GPU-b2")
	f.Fuzz(func(t *testing.T, annotations string) {
		g, problem := grantOf(annotations)
		if g != nil && problem == "" && (len(g.UUIDs) == 0 || g.RequestMiB+g.Share <= 0 || g.RequestMiB > g.LimitMiB || g.Share > g.LimitShare) {
			t.Errorf("accepted %+v", g)
		}
	})
}

func TestDemandedEnforcement(t *testing.T) {
	const demand = "gpu-fraction=0.5 " + api.GPUEnforcementKey
	rule := func(operator model.Operator, levels ...string) model.Selector {
		return model.Selector{{Key: api.GPUEnforcementKey, Operator: operator, Values: levels}}
	}
	for annotations, want := range map[string]model.Selector{
		"gpu-fraction=0.5":                nil,
		api.GPUEnforcementKey + "=driver": nil, // a whole GPU needs none
		demand + "=none":                  nil,
		demand + "=mps":                   rule(model.In, "mps", "driver"),
		demand + "=driver":                rule(model.In, "driver"),
		"gpu-fraction=0.5 nv/main.gpu-compute.mode=sm-sharing": rule(model.NotIn, "none"),
	} {
		if got := gpuFact(gpuPod(annotations, "", "")); got.Problem != "" || !reflect.DeepEqual(got.Needs.Nodes.Selector, want) {
			t.Errorf("%s: got %v and problem %q, want %v", annotations, got.Needs.Nodes.Selector, got.Problem, want)
		}
	}
	if got := gpuFact(gpuPod(demand+"=strict", "", "")).Problem; !strings.Contains(got, `gpu-enforcement is "strict"`) {
		t.Errorf("an unknown level gives the problem %q", got)
	}
}
