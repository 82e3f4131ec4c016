package cli

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"

	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
)

var mapFixtures = map[string]string{
	"map.yaml": `apiVersion: run.ai/v1alpha1
kind: Karta
metadata: {name: sweep}
spec:
  structureDefinition:
    rootComponent:
      name: trial
      kind: {group: example.com, version: v1, kind: Sweep}
      specDefinition: {podTemplateSpecPath: .spec.template}
      scaleDefinition: {replicasPath: .spec.trials}
      statusDefinition: {statusMappings: {}}
      suspendDefinition:
        suspendActions: [{path: .spec.paused, value: "true"}]
        resumeActions: [{path: .spec.paused, value: "null"}]
  optimizationInstructions: {gangScheduling: {podGroup: {name: all}}}
`,
	"bad-map.yaml": `{apiVersion: run.ai/v1alpha1, kind: Karta, spec: {structureDefinition: {rootComponent: {name: a, instanceIdPath: env.A}}}}`,
	"crd.yaml": `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: sweeps.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: Sweep, plural: sweeps, shortNames: [sw]}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
      trials: {type: integer}, template: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}]}}`,
	"sweep.yaml": `apiVersion: example.com/v1
kind: Sweep
metadata: {name: lr}
spec:
  trials: 3
  template: {spec: {containers: [{name: main, image: "a\tb\e[2J", resources: {limits: {cpu: 500m, memory: 1Gi, nvidia.com/gpu: 4}}}]}}
`,
	"mixed.yaml": `{apiVersion: batch/v1, kind: Job, metadata: {name: bad}, spec: {parallelism: many}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: good}, spec: {parallelism: 2}}
`,
	"runai.yaml": `apiVersion: run.ai/v2alpha1
kind: TrainingWorkload
metadata: {name: train}
spec: {image: {value: none}, gpu: {value: "2"}, gitSync: {items: {a: {}}}}
---
apiVersion: run.ai/v2alpha1
kind: InteractiveWorkload
metadata: {name: notebook}
spec: {image: {value: none}, gpu: {value: "0.5"}, largeShm: {value: true}, ports: {items: {a: {value: {container: 8888}}}}}
---
apiVersion: run.ai/v2alpha1
kind: InferenceWorkload
metadata: {name: chat}
spec: {image: {value: none}, gpuMemory: {value: 4G}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
`,
}

// inMapFolder moves the test to a new folder with the fixtures, where no cluster is configured.
func inMapFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("KUBECONFIG", "none")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for name, text := range mapFixtures {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// mapRun is a command, its exit status, and parts of what it prints, with single spaces.
type mapRun struct {
	args           string
	status         int
	stdout, stderr string // parts are separated by "..."
}

func (c mapRun) check(t *testing.T, stdin string) (stdout string) {
	t.Helper()
	var out, errOut strings.Builder
	status := run(t.Context(), strings.Fields(c.args), strings.NewReader(stdin), &out, &errOut)
	ok := status == c.status
	for _, pair := range [][2]string{{out.String(), c.stdout}, {errOut.String(), c.stderr}} {
		got := strings.Join(strings.Fields(pair[0]), " ")
		for part := range strings.SplitSeq(pair[1], "...") {
			ok = ok && strings.Contains(got, part) && (got == "") == (part == "")
		}
	}
	if !ok {
		t.Errorf("got status %d and\n%s%s\nwant %+v", status, &out, &errOut, c)
	}
	return out.String()
}

func TestMapCommandsNeedNoCluster(t *testing.T) {
	inMapFolder(t)
	for _, c := range []mapRun{
		{"map describe -f sweep.yaml --map map.yaml", 0, "Workload: Sweep lr...3 pods start together...trial 3 12 1500m 3Gi TOTAL 3 12 1500m 3Gi", ""},
		{"map describe -f sweep.yaml --map map.yaml -o wide", 0, "3Gi 3 3 a\ufffdb\ufffd[2J", ""},
		{"map describe -f sweep.yaml", 1, "", "sweep.yaml: document 1 (Sweep lr): no workload map describes example.com/v1 Sweep"},
		{"map describe -f sweep.yaml --map bad-map.yaml", 1, "", "bad-map.yaml...env is not allowed"},
		{"map describe -f mixed.yaml", 1, "Job good...TOTAL 2", "warning: mixed.yaml: document 2...document 1 (Job bad)...not a number of replicas"},
		{"map describe", 1, "", "give either TYPE/NAME or -f FILE"},
		{"map describe job/train", 1, "", "no cluster is configured"},
		{"map validate map.yaml", 0, "map.yaml: sweep is a valid map of example.com/v1 Sweep", ""},
		{"map validate bad-map.yaml missing.yaml sweep.yaml map.yaml", 1, "sweep is a valid map", "instanceIdPath: `env.A`...missing.yaml...not a workload map...3 of 4 files"},
		{"map list --map map.yaml", 0, "JobSet jobset.x-k8s.io/v1alpha2 built-in yes replicatedjob...sweep Sweep example.com/v1 file yes", "own maps are not listed"},
		{"map list Nothing", 1, "", `no workload map has the name or kind "Nothing"`},
		{"suspend train", 1, "", `"train" is not TYPE/NAME`},
		{"convert -f sweep.yaml", 1, "", "found no TrainingWorkload"},
	} {
		c.check(t, "")
	}
}

func TestMapDescribeGivesTotalsInJSON(t *testing.T) {
	inMapFolder(t)
	saved := "\ufeff" + strings.ReplaceAll(mapFixtures["sweep.yaml"], "\n", "\r\n")
	var got struct{ Totals struct{ Pods, GPUs int } }
	err := json.Unmarshal([]byte(mapRun{"map describe -f - --map map.yaml -o json", 0, `"totals"`, ""}.check(t, saved)), &got)
	if err != nil || got.Totals.Pods != 3 || got.Totals.GPUs != 12 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestMapCommandsOnACluster(t *testing.T) {
	cluster := clustertest.Start(t, localcluster.Options{})
	if err := install.Install(t.Context(), cluster.Config, install.DefaultNamespace); err != nil {
		t.Fatal(err)
	}
	kubectl, err := localcluster.Kubectl(t.Context(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	inMapFolder(t)
	t.Setenv("KUBECONFIG", cluster.Kubeconfig)
	apply := func(text string) {
		t.Helper()
		clustertest.Eventually(t, func() error {
			cmd := exec.CommandContext(t.Context(), kubectl, "apply", "-f", "-", "--cache-dir", "cache")
			cmd.Stdin = strings.NewReader(text)
			if output, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			return nil
		})
	}
	apply(mapFixtures["crd.yaml"])
	apply(mapFixtures["sweep.yaml"])
	apply(mapRun{"convert -f runai.yaml", 0, "kind: Job...kind: StatefulSet...kind: Service...kind: Deployment...kind: ConfigMap", "not carried over: spec.gitSync"}.check(t, ""))
	mapRun{"map describe sw/lr", 1, "", "no workload map describes"}.check(t, "")
	apply(mapFixtures["map.yaml"])
	for _, c := range []mapRun{
		{"map describe sw/lr statefulset/notebook", 0, "Sweep default/lr...TOTAL 3 12...TOTAL 1 0.5", ""},
		{"map list sweep", 0, "sweep Sweep example.com/v1 cluster", ""},
		{"suspend jobs gone train", 1, "jobs/train suspended", `cannot suspend jobs/gone: jobs.batch "gone" not found`},
		{"suspend Job/train", 0, "Job/train unchanged", ""},
		{"map describe job/train", 0, "Phase: Suspended...TOTAL 1 2", ""},
		{"resume job/train", 0, "job/train resumed", ""},
		{"map describe job.batch/train", 0, "Phase: Undefined", ""},
		{"suspend -n other job/train", 1, "", "not found"},
		{"suspend deploy/chat", 1, "", "does not say how it is suspended"},
		{"suspend sweep/lr", 1, "", `unknown field "spec.paused"`},
		{"suspend ghost/a", 1, "", `no type called "ghost"`},
	} {
		c.check(t, "")
	}
	// What list prints is what a cluster takes, and reads as the same maps.
	apply(mapRun{"map list JobSet RayJob -o yaml", 0, "kind: List", ""}.check(t, ""))
	mapRun{"map list JobSet", 0, "v1alpha2 cluster yes replicatedjob", ""}.check(t, "")
}
