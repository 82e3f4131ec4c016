package translate

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/model"
)

var shorthand = strings.NewReplacer("nv/", "nvidia.com/container.", "kai/", "kai.scheduler/container.")

// keyValues reads "key=value" words.
func keyValues(text string) map[string]string {
	m := map[string]string{}
	for word := range strings.FieldsSeq(shorthand.Replace(text)) {
		key, value, _ := strings.Cut(word, "=")
		m[key] = value
	}
	return m
}

func resourceList(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range keyValues(text) {
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

const longName = "a-container-with-too-long-a-name-35"

// gpuPod has the init container "setup", and the containers "main", "side" and longName.
func gpuPod(annotations, labels, requests string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Annotations: keyValues(annotations), Labels: keyValues(labels)},
		Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{{Name: "setup", Resources: corev1.ResourceRequirements{Requests: resourceList(requests)}}},
			Containers:     []corev1.Container{{Name: "main"}, {Name: "side"}, {Name: longName}},
		},
	}
}

func gpuFact(pod *corev1.Pod) model.Pod { return Pod(pod, Membership{Group: "g"}) }

func byShare(devices int, share int64) model.Fraction {
	return model.Fraction{Devices: devices, Share: share, Mode: timeSlicing}
}

func byMemory(devices int, mib int64) model.Fraction {
	return model.Fraction{Devices: devices, MiB: mib, Mode: timeSlicing}
}

var soundFractions = map[string]model.Fraction{
	"":                                    {},
	"nv/main.gpu-compute.mode=sm-sharing": {},
	"gpu-fraction=0.1 mps=true":           byShare(1, 100_000),
	"gpu-fraction=0.99999999":             byShare(1, 999_999),
	"gpu-fraction=0.6 gpu-fraction-num-devices=2":                                           byShare(2, 600_000),
	"gpu-memory=2000 gpu-fraction-container-name=setup":                                     byMemory(1, 2000),
	"gpu-memory=2048 nv/main.gpu-memory.request=2Gi":                                        byMemory(1, 2048),
	"nv/side.gpu-memory.request=1000M nv/side.gpu-memory.limit=8Gi":                         byMemory(1, 954),
	"nv/main.gpu-memory.limit=8Gi":                                                          byMemory(1, 8192),
	"gpu-fraction=0.5 nv/main.gpu-compute.mode=sm-sharing":                                  {Devices: 1, Share: 500_000, Mode: smSharing},
	"gpu-fraction=0.5 kai/main.gpu-memory.portion.limit=0.75":                               byShare(1, 500_000),
	"gpu-fraction=0.5 kai/main.gpu-memory.portion.limit=0.5":                                byShare(1, 500_000),
	"gpu-fraction=0.5 gpu-fraction.limit=0.75":                                              byShare(1, 500_000),
	"gpu-memory=2048 gpu-memory.limit=2Gi":                                                  byMemory(1, 2048),
	"gpu-fraction=0.5 nv/side.gpus.devices=GPU-1":                                           byShare(1, 500_000),
	"gpu-fraction=0.1 nv/main.gpu-memory.request=70Gi":                                      byMemory(1, 71680),
	"gpu-fraction=0.5 runai/shared-gpu-configmap=x gpu-fraction-container-name=" + longName: byShare(1, 500_000),
	// As Allot, and then as KAI's binder, leaves a pod:
	"gpu-fraction=0.5 allot.sh/gpu-memory-derived=true nv/main.gpu-memory.request=1Gi nv/main.gpu-memory.limit=2Gi":       byShare(1, 500_000),
	"gpu-fraction=0.5 kai/main.gpu-memory.portion.limit=0.75 nv/main.gpu-memory.request=2Gi nv/main.gpu-memory.limit=3Gi": byMemory(1, 2048),
	// As KAI's webhook leaves one:
	"gpu-fraction=0.5 gpu-fraction.limit=0.75 kai/main.gpu-memory.portion.limit=0.75":                  byShare(1, 500_000),
	"gpu-memory=2048 gpu-memory.limit=3Gi nv/main.gpu-memory.request=2Gi nv/main.gpu-memory.limit=3Gi": byMemory(1, 2048),
}

func TestSoundFractions(t *testing.T) {
	for annotations, want := range soundFractions {
		if got := gpuFact(gpuPod(annotations, "", "")); got.Needs.Fraction != want || got.Problem != "" || got.Devices != nil {
			t.Errorf("%s: got %+v on %v with problem %q, want %+v", annotations, got.Needs.Fraction, got.Devices, got.Problem, want)
		}
	}
}

var refusedFractions = []struct{ annotations, labels, requests, want string }{
	{annotations: "gpu-fraction=NaN", want: `gpu-fraction is "NaN"`},
	{annotations: "gpu-fraction=-1", want: `gpu-fraction is "-1"`},
	{annotations: "gpu-fraction=0", want: `gpu-fraction is "0"`},
	{annotations: "gpu-fraction=1", want: `gpu-fraction is "1"`},
	{annotations: "gpu-fraction=", want: `gpu-fraction is ""`},
	{annotations: "gpu-memory=2Gi", want: `gpu-memory is "2Gi"`},
	{annotations: "gpu-memory=1 gpu-fraction-num-devices=9223372036854775807", want: "gpu-fraction-num-devices is"},
	{annotations: "gpu-fraction-num-devices=2", want: "gpu-fraction-num-devices needs a fraction"},
	{annotations: "mps=true", want: "mps needs a fraction"},
	{annotations: "gpu-fraction=0.5 gpu-memory=1", want: "cannot be combined with gpu-memory"},
	{annotations: "gpu-fraction=0.5", requests: "nvidia.com/gpu=1", want: "with a request for nvidia.com/gpu"},
	{annotations: "gpu-memory=5", requests: "nvidia.com/mig-1g.5gb=1", want: "with a request for nvidia.com/mig-1g.5gb"},
	{annotations: "gpu-fraction=0.5 gpu-fraction-container-name=x", want: `gpu-fraction-container-name is "x"`},
	{annotations: "gpu-fraction=0.5 gpu-fraction-container-name=" + longName, want: "at most 34 characters"},
	{annotations: "gpu-fraction=0.5 nv/main.gpu-memory.limit=1Gi", want: "gpu-memory.limit cannot be combined"},
	{annotations: "gpu-memory=5 nv/main.gpu-memory.limit=1Gi", want: "gpu-memory.limit cannot be combined"},
	{annotations: "gpu-memory=5 nv/main.gpu-memory.request=1Gi", want: "request differs from gpu-memory"},
	{annotations: "nv/main.gpu-memory.request=2Gi nv/main.gpu-memory.limit=1Gi", want: "request is above"},
	{annotations: "nv/main.gpu-memory.request=2000", want: `request is "2000"`},
	{annotations: "nv/main.gpu-memory.request=1e-2000000000", want: `request is "1e-2000000000"`},
	{annotations: "nv/main.gpu-memory.request=1Gi nv/side.gpu-memory.request=1Gi", want: "side.gpu-memory.request is for another container"},
	{annotations: "gpu-fraction-container-name=side nv/main.gpu-memory.request=1Gi", want: "is for another container"},
	{annotations: "nv/setup.gpu-memory.request=1Gi", want: "names no regular container"},
	{annotations: "nv/main.gpu-compute.request=1", want: "gpu-compute.request is not one that Allot knows"},
	{annotations: "gpu-fraction=0.5 nv/main.gpu-compute.mode=", want: `gpu-compute.mode is ""`},
	{annotations: "gpu-fraction=0.5 kai/main.gpu-memory.portion.limit=0.49999", want: "portion.limit needs a gpu-fraction"},
	{annotations: "gpu-fraction=0.5 gpu-fraction.limit=0.25", want: "gpu-fraction.limit needs a gpu-fraction"},
	{annotations: "gpu-fraction.limit=0.25", want: "gpu-fraction.limit needs a gpu-fraction"},
	{annotations: "gpu-fraction=0.5 gpu-fraction.limit=0.6 kai/main.gpu-memory.portion.limit=0.7", want: "differs from gpu-fraction.limit"},
	{annotations: "gpu-fraction=0.5 gpu-memory.limit=1Gi", want: "gpu-memory.limit needs a gpu-memory"},
	{annotations: "gpu-memory=2048 gpu-memory.limit=2G", want: "gpu-memory.limit needs a gpu-memory"},
	{annotations: "gpu-memory=1 gpu-memory.limit=2000000", want: "not a quantity with a unit"},
	{annotations: "gpu-memory=5 gpu-memory.limit=1Gi nv/main.gpu-memory.limit=2Gi", want: "differs from gpu-memory.limit"},
	{annotations: "gpu-memory=5 kai/main.gpu-memory.portion.limit=0.5", want: "portion.limit needs a gpu-fraction"},
	{annotations: "gpu-fraction=0.5 kai/main.gpu-memory.portion.limit=0.666666", want: "at most 5 decimals"},
	{annotations: "nv/main.gpus.devices=GPU-1", want: "gpus.devices, which only Allot may write"},
	{labels: "runai-gpu-group=x", want: "runai-gpu-group, which only Allot may write"},
	{requests: "nvidia.com/mig-huge=1", want: "nvidia.com/mig-huge names no MIG profile"},
}

func TestRefusedFractions(t *testing.T) {
	for _, test := range refusedFractions {
		got := gpuFact(gpuPod(test.annotations, test.labels, test.requests))
		if !strings.Contains(got.Problem, test.want) || got.Needs.Fraction != (model.Fraction{}) {
			t.Errorf("%+v: got %+v with problem %q", test, got.Needs.Fraction, got.Problem)
		}
	}
}

func TestBoundPodsAreCountedWhateverTheySay(t *testing.T) {
	const nearlyAll = model.OneGPU - 1
	for _, test := range []struct {
		annotations, labels, requests string
		want                          model.Fraction
		devices                       []string
	}{
		{"gpu-fraction=0.5", "runai-gpu-group=a", "", byShare(1, 500_000), []string{"a"}},
		{"gpu-memory=9", "runai-gpu-group/b=b runai-gpu-group/a=a runai-gpu-group=a", "", byMemory(2, 9), []string{"a", "b"}},
		{"gpu-fraction=0.5 nv/main.gpu-memory.limit=1Gi", "runai-gpu-group=a", "", byShare(1, 500_000), []string{"a"}},
		{"gpu-fraction=NaN", "runai-gpu-group=a", "", byShare(1, nearlyAll), []string{"a"}},
		{"", "runai-gpu-group=a", "", byShare(1, nearlyAll), []string{"a"}},
		{"gpu-memory=9 nv/main.gpus.devices=GPU-1,GPU-2", "", "", byShare(2, nearlyAll), []string{"GPU-1", "GPU-2"}},
		{"gpu-fraction=0.5", "", "", model.Fraction{}, nil},
		{"", "runai-gpu-group=a", "nvidia.com/gpu=1", model.Fraction{}, nil},
	} {
		pod := gpuPod(test.annotations, test.labels, test.requests)
		pod.Spec.NodeName = "n"
		for _, m := range []Membership{{Group: "g"}, {}} {
			if got := Pod(pod, m); got.Needs.Fraction != test.want || !reflect.DeepEqual(got.Devices, test.devices) || got.Problem != "" {
				t.Errorf("%+v: got %+v on %v with problem %q", test, got.Needs.Fraction, got.Devices, got.Problem)
			}
		}
	}
}

func TestStatusShowsFractions(t *testing.T) {
	for annotations, want := range map[string]string{
		"gpu-fraction=0.6 gpu-fraction-num-devices=2": "nvidia.com/gpu=1200m",
		"gpu-memory=2001": "run.ai/gpu.memory=2001",
		"gpu-fraction=2":  "",
	} {
		var got strings.Builder
		for name, amount := range RequestsWithFraction(gpuPod(annotations, "", "")) {
			got.WriteString(string(name) + "=" + amount.String())
		}
		if got.String() != want {
			t.Errorf("%s: got %q, want %q", annotations, got.String(), want)
		}
	}
}

func TestMIGCostsItsPartOfACard(t *testing.T) {
	for profile, want := range map[string]int64{
		"1g.10gb=1": 142_000, "1g.10gb=7": 1_000_000, "3g.40gb=1": 428_000, "7g.80gb=2": 2_000_000,
		"1g.6gb=1": 250_000, "2g.48gb.gfx=1": 500_000, "1c.3g.20gb=1": 142_000,
	} {
		if got := gpuFact(gpuPod("", "", migPrefix+profile)); got.Needs.OtherGPUs != want || got.Problem != "" {
			t.Errorf("%s: got %d with problem %q, want %d", profile, got.Needs.OtherGPUs, got.Problem, want)
		}
	}
}

func TestNodeGPUs(t *testing.T) {
	const ready, whole, slices = "gpu-fractioning.nvidia.com/Ready=True", "nvidia.com/gpu=1 ", "nvidia.com/mig-1g.10gb=4 nvidia.com/mig-3g.40gb=1"
	type gpus struct {
		whole, other, mib int64
		kinds             int
		sharing           bool
	}
	const one = model.OneGPU
	for _, test := range []struct {
		labels, conditions, offers string
		want                       gpus
	}{
		{"nvidia.com/gpu.memory=46068", ready, whole, gpus{one, 0, 46068, 1, true}},
		{"nvidia.com/gpu.memory=17179869184", "gpu-sharing.nvidia.com/Ready=True", whole, gpus{one, 0, 16384, 1, true}},
		{"nvidia.com/gpu.memory=much", "", whole, gpus{one, 0, 0, 1, false}},
		{"", "gpu-fractioning.nvidia.com/Ready=False gpu-sharing.nvidia.com/Ready=True", whole, gpus{one, 0, 0, 1, false}},
		{"", ready, "amd.com/gpu=1", gpus{one, 0, 0, 1, false}},
		{"nvidia.com/mig.strategy=mixed", ready, whole + "nvidia.com/mig-1g.10gb=0", gpus{one, 0, 0, 1, true}},
		{"nvidia.com/mig.strategy=mixed", ready, whole + slices, gpus{0, one, 0, 2, false}},
		{"nvidia.com/mig.strategy=single", ready, whole + slices, gpus{one, 0, 0, 1, false}},
		{"nvidia.com/mig.strategy=single nvidia.com/gpu.product=A100-MIG-1g.5gb", ready, whole, gpus{one, 0, 0, 1, false}},
		{"node-role.kubernetes.io/mig-enabled=false", ready, whole + slices, gpus{one, 0, 0, 1, true}},
		{"", ready, whole + "nvidia.com/mig-3g.40gb=2", gpus{one, 858_000, 0, 2, false}},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: keyValues(test.labels)}}
		node.Status.Allocatable = resourceList(test.offers)
		for kind, status := range keyValues(test.conditions) {
			node.Status.Conditions = append(node.Status.Conditions,
				corev1.NodeCondition{Type: corev1.NodeConditionType(kind), Status: corev1.ConditionStatus(status)})
		}
		n := Node(node)
		if got := (gpus{n.Size.Amounts[model.GPU], n.OtherGPUs, n.GPUMiB, len(n.Size.Named), n.Sharing}); got != test.want {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

// Whatever the annotations, the engine gets a fraction in range or none, and a bound pod keeps its device.
func FuzzFraction(f *testing.F) {
	for annotations := range soundFractions {
		f.Add(annotations)
	}
	for _, test := range refusedFractions {
		f.Add(test.annotations)
	}
	inRange := func(f model.Fraction) bool {
		return f.Devices >= 1 && f.Devices <= maxDevices && (f.Mode == timeSlicing || f.Mode == smSharing) &&
			(f.MiB == 0 && f.Share > 0 && f.Share < model.OneGPU || f.Share == 0 && f.MiB > 0 && f.MiB <= maxMiB)
	}
	f.Fuzz(func(t *testing.T, annotations string) {
		pod := gpuPod(annotations, "", "")
		waiting := gpuFact(pod)
		fraction := waiting.Needs.Fraction
		if none := fraction == (model.Fraction{}); !none && (waiting.Problem != "" || !inRange(fraction)) {
			t.Fatalf("got %+v with problem %q", fraction, waiting.Problem)
		} else if none && waiting.Problem == "" && (pod.Annotations["gpu-fraction"] != "" || pod.Annotations["gpu-memory"] != "") {
			t.Fatal("a fraction was ignored")
		}
		pod.Spec.NodeName, pod.Labels = "n", keyValues("runai-gpu-group=a")
		held := gpuFact(pod).Needs.Fraction
		if !inRange(held) || fraction.Devices > 0 && (held.Share != fraction.Share || held.MiB != fraction.MiB) {
			t.Fatalf("asked for %+v and holds %+v", fraction, held)
		}
	})
}
