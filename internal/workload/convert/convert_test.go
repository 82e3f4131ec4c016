package convert_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"allot.sh/allot/internal/workload/convert"
	"allot.sh/allot/internal/workload/jq"
	"allot.sh/allot/internal/workload/manifest"
)

func converted(kind, spec string) ([]convert.Manifest, []string, error) {
	objects, err := manifest.Load([]string{"-"}, strings.NewReader(fmt.Sprintf(
		"apiVersion: run.ai/v2alpha1\nkind: %sWorkload\nmetadata: {name: bert, namespace: runai-vision}\nspec: {%s}", kind, spec)))
	if err != nil || len(objects) != 1 || !convert.Converts(objects[0].Kind) {
		return nil, nil, fmt.Errorf("standard input: not one workload: %w", err)
	}
	return convert.Convert(objects[0])
}

const image = "image: {value: train}, "

// query converts a workload and returns what a jq expression yields on its manifests.
func query(t *testing.T, kind, spec, expression string) (result string, dropped []string) {
	t.Helper()
	manifests, dropped, err := converted(kind, image+spec)
	if err != nil {
		t.Fatalf("%s: %v", spec, err)
	}
	value, _ := jq.From(manifests)
	e, err := jq.Parse("query", expression, jq.Options{})
	if err != nil {
		t.Fatal(err)
	}
	results, err := e.All(value)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(jq.Text(results), `"`, ""), dropped
}

func TestGPUs(t *testing.T) {
	for spec, want := range map[string]string{
		``:                       "[null]",
		`gpu: {value: "0"}`:      "[null]",
		`gpu: {value: "2"}`:      "[{nvidia.com/gpu:2}]",
		`gpuDevices: {value: 3}`: "[{nvidia.com/gpu:3}]",
		`gpu: {value: 0.5}, gpuDevices: {value: 2}`:            "[{gpu-fraction:0.5,gpu-fraction-num-devices:2}]",
		`gpu: {value: "0.25"}, gpuLimit: {value: "0.50"}`:      "[{gpu-fraction:0.25,kai.scheduler/container.main.gpu-memory.portion.limit:0.5}]",
		`gpuMemory: {value: 1G}, gpuMemoryLimit: {value: 2Gi}`: "[{nvidia.com/container.main.gpu-memory.limit:2Gi,nvidia.com/container.main.gpu-memory.request:1G}]",
		`migProfile: {value: 1g.5gb}`:                          "[{nvidia.com/mig-1g.5gb:1}]",
	} {
		got, dropped := query(t, "Training", spec, ".[0].spec.template | .metadata.annotations + .spec.containers[0].resources.limits")
		if got != want || dropped != nil {
			t.Errorf("%s: got %s and dropped %q, want %s", spec, got, dropped, want)
		}
	}
}

var conversions = []struct{ kind, spec, query, want string }{
	{
		"Training", `name: {value: other}, parallelism: {value: 2}, active: {value: false}, nodePools: {value: h100 a100}`,
		".[] | .kind, .metadata, (.spec | .parallelism, .suspend, .template.spec.schedulerName, .template.spec.restartPolicy)",
		"[Job,{annotations:{kai.scheduler/node-pools:h100 a100},labels:{project:vision},name:other,namespace:runai-vision},2,true,allot,Never]",
	},
	{
		"Training", `command: {value: "sh -c 'a b'"}, environment: {items: {A: {value: 1}, B: {value: "SECRET:s,k"}}}, nodeType: {value: dgx}`,
		".[0].spec.template.spec | .nodeSelector, (.containers[0] | .command, .env)",
		"[{run.ai/type:dgx},[sh,-c,a b],[{name:A,value:1},{name:B,valueFrom:{secretKeyRef:{key:k,name:s}}}]]",
	},
	{
		"Training", `pvcs: {items: {a: {value: {claimName: data, existingPvc: true, path: /data}}}}, runAsUid: {value: 7},
			cpu: {value: 2}, memoryLimit: {value: 1Gi}, extendedResources: {items: {a: {value: {resource: rdma/ib, quantity: 1}}}}`,
		".[0].spec.template.spec | .volumes[].persistentVolumeClaim.claimName, (.containers[0] | .volumeMounts[].mountPath, .securityContext, .resources)",
		"[data,/data,{runAsUser:7},{limits:{memory:1Gi,rdma/ib:1},requests:{cpu:2}}]",
	},
	{
		"Interactive", `preemptible: {value: true}, serviceType: {value: nodeport}, ports: {items: {a: {value: {container: 8888, external: 30088}}}}`,
		".[].kind, .[0].metadata.labels.priorityClassName, .[1].spec.selector == .[0].spec.template.metadata.labels, .[1].spec.ports",
		"[StatefulSet,Service,build-preemptible,true,[{name:port-8888,nodePort:30088,port:8888,targetPort:8888}]]",
	},
	{"Inference", `minScale: {value: 2}, maxScale: {value: 2}`, ".[] | .kind, .spec.replicas", "[Deployment,2]"},
	{
		"Distributed", `jobType: PyTorchJob, workers: {value: 3}, gpu: {value: "1"}`,
		".[] | .kind, (.spec.pytorchReplicaSpecs[] | .replicas, (.template.spec.containers[0] | .name, .resources.limits[]))",
		"[PyTorchJob,1,pytorch,1,3,pytorch,1]",
	},
	{
		"Distributed", `jobType: mpi, command: {value: mpirun}, gpu: {value: "8"}`,
		".[] | .kind, (.spec.mpiReplicaSpecs[].template.spec.containers[0] | .command, .resources.limits)",
		"[MPIJob,[mpirun],null,null,{nvidia.com/gpu:8}]",
	},
}

func TestConversions(t *testing.T) {
	for _, c := range conversions {
		if got, dropped := query(t, c.kind, c.spec, c.query); got != c.want || dropped != nil {
			t.Errorf("%s: got %s and dropped %q\nwant %s", c.spec, got, dropped, c.want)
		}
	}
}

func TestWhatIsNotCarriedOverIsNamed(t *testing.T) {
	_, dropped := query(t, "Inference", `gitSync: {items: {a: {value: {}}}}, s3: {}, maxScale: {value: 4}, gpu: {value: "1"}, gpuMemoryLimit: {value: 1G},
		pvcs: {items: {a: {value: {claimName: new, path: /new, size: 1G}}}}`, ".")
	for i, line := range dropped {
		dropped[i], _, _ = strings.Cut(line, ":")
	}
	want := []string{"spec.gitSync", "spec.gpuMemoryLimit", "spec.maxScale", "spec.pvcs.items.a.value.size", "spec.pvcs.items.a"}
	if !slices.Equal(dropped, want) {
		t.Errorf("got %q, want %q", dropped, want)
	}
}

func convertedWhole(t *testing.T, text string) (manifests string, dropped []string) {
	t.Helper()
	objects, err := manifest.Load([]string{"-"}, strings.NewReader("apiVersion: run.ai/v2alpha1\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	made, dropped, err := convert.Convert(objects[0])
	if err != nil {
		t.Fatal(err)
	}
	for i, line := range dropped {
		dropped[i], _, _ = strings.Cut(line, ":")
	}
	encoded, _ := json.Marshal(made)
	return strings.ReplaceAll(string(encoded), `"`, ""), dropped
}

func TestTheLeaderHasASpecOfItsOwn(t *testing.T) {
	for _, c := range []struct{ jobType, master, want string }{
		{"PyTorchJob", "image: {value: lead}, cpu: {value: 2}", "{name:pytorch,image:lead,command:[steer],resources:{requests:{cpu:2}}}"},
		{"MPIJob", "gpuDevices: {value: 1}", "{name:main,image:rank,command:[steer],resources:{limits:{nvidia.com/gpu:1}}}"},
	} {
		got, dropped := convertedWhole(t, fmt.Sprintf(`kind: DistributedWorkload
metadata: {name: a}
spec: {jobType: %s, image: {value: rank}, command: {value: row}, gpuDevices: {value: 4}}
masterSpec: {%s, command: {value: steer}, s3: {value: x}}`, c.jobType, c.master))
		const worker = "image:rank,command:[row],resources:{limits:{nvidia.com/gpu:4}}}"
		if !strings.Contains(got, c.want) || !strings.Contains(got, worker) || !slices.Equal(dropped, []string{"masterSpec.s3"}) {
			t.Errorf("%s: got %s and dropped %q", c.jobType, got, dropped)
		}
	}
}

func TestNoFieldGoesUnnamed(t *testing.T) {
	_, dropped := convertedWhole(t, `kind: TrainingWorkload
metadata: {name: a, uid: u, finalizers: [keep], lables: {a: b}}
status: {phase: Running}
masterSpec: {image: {value: lead}}
policy: strict
spec:
  name: {value: b}
  namePrefix: {value: c}
  image: {value: train, locked: true}
  environment: {items: {A: {value: 1, deleted: true}}}
  labels: {items: {app.kubernetes.io/instance: {value: mine}}}
  nodePool: {value: t4}
  nodePools: {value: h100}
  serviceType: {value: NodePort}
  gpu: {value: 0.5}
  gpuDevices: {value: 0}`)
	want := []string{
		"masterSpec", "metadata.finalizers", "metadata.lables", "policy", "spec.environment.items.A.deleted", "spec.gpuDevices", "spec.image.locked",
		"spec.labels.items.app.kubernetes.io/instance", "spec.namePrefix", "spec.nodePool", "spec.serviceType",
	}
	if !slices.Equal(dropped, want) {
		t.Errorf("got %q, want %q", dropped, want)
	}
}

func TestBadFieldsAreNamed(t *testing.T) {
	for spec, want := range map[string]string{
		``:                                    "spec.image: is required",
		image + `gpu: 1`:                      "spec.gpu: expected {value: ...}",
		image + `gpu: {value: lots}`:          `spec.gpu: "lots" is not a quantity`,
		image + `gpu: {value: 1.5}`:           "spec.gpu: 1.5 is neither",
		image + `gpu: {value: "1e999999999"}`: "is not a quantity",
		image + `gpu: {value: 0.5}, gpuMemory: {value: 1G}`:      "only one of",
		image + `gpu: {value: 0.5}, gpuLimit: {value: 0.1}`:      "spec.gpuLimit: is less than gpu",
		image + `parallelism: {value: -1}`:                       "spec.parallelism:",
		image + `command: {value: "a 'b"}`:                       "matching quotes",
		image + `ports: {items: {a: {value: {container: 0}}}}`:   "spec.ports.items.a: needs a container port",
		image + `extendedResources: {items: {a/b: {value: {}}}}`: "needs a quantity",
	} {
		_, _, err := converted("Training", spec)
		if got := fmt.Sprint(err); !strings.Contains(got, "document 1 (TrainingWorkload bert)") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
	}
}

func FuzzConvert(f *testing.F) {
	for _, c := range conversions {
		f.Add(c.kind, image+c.spec)
	}
	f.Fuzz(func(t *testing.T, kind, spec string) {
		manifests, _, err := converted(kind, spec)
		if err == nil {
			_, err = json.Marshal(manifests)
		}
		if err != nil && !strings.HasPrefix(err.Error(), "standard input: ") {
			t.Errorf("%v does not say where", err)
		}
	})
}
