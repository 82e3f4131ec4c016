package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/server"
	"allot.sh/allot/internal/topology/kube"
)

// fabricRig is a real API server with the nodes of twoRacks, and one that is on no fabric.
type fabricRig struct {
	*testing.T
	*localcluster.Cluster
	chart string
}

func TestTopologyOnACluster(t *testing.T) {
	chart, _ := filepath.Abs("../../deploy/helm/allot")
	r := fabricRig{t, clustertest.Start(t, localcluster.Options{}), chart}
	r.must(install.Install(t.Context(), r.Config, install.DefaultNamespace))
	r.addNodes("p1-r1-n1", "p1-r1-n2", "p1-r1-n3.example", "p1-r2-n1", "p1-r2-n2", "p1-r2-n3", "stranger")
	r.kubectl(otherKinds, "apply", "-f", "-")
	r.kubectl("", "wait", "--for=condition=Established", "--timeout=2m", "crd", "--all")
	settle := topologySettle
	topologySettle = 50 * time.Millisecond
	t.Cleanup(func() { topologySettle = settle })

	for _, step := range []struct {
		name string
		test func(fabricRig)
	}{
		{"labels", fabricRig.testLabels}, {"a gang under one leaf", fabricRig.testGang}, {"cliques", fabricRig.testCliques},
		{"the chart follows nodes", fabricRig.testWatch}, {"the chart with NFD", fabricRig.testNFD}, {"the chart with Slinky", fabricRig.testSlinky},
	} {
		t.Run(step.name, func(t *testing.T) {
			inTopologyFolder(t)
			t.Setenv("KUBECONFIG", r.Kubeconfig)
			step.test(fabricRig{t, r.Cluster, chart})
		})
	}
}

const (
	leaf1, leaf2, spine = "S-0000000000a00000", "S-0000000000a00004", "S-0000000000a00002"
	tier0, tier1        = kube.TierPrefix + "0", kube.TierPrefix + "1"
	leavesOfNodes       = leaf1 + " " + leaf1 + " " + leaf1 + " " + leaf2 + " " + leaf2 + " " + leaf2 + " -"
)

func (r fabricRig) testLabels() {
	r.label("stranger", `{"`+tier0+`": "stale", "`+kube.TierPrefix+`7": "stale", "mine": "kept"}`)
	discoverTopology(r.T, fromFabric+"--diff", "", 0, "node/stranger\n  - "+tier0+"=stale\n", "node/p1-r1-n3.example\n  + "+tier0+"="+leaf1, "would change 9 objects")
	r.expectLabels(tier0, "- - - - - - stale")

	discoverTopology(r.T, fromFabric+"--apply", "", 0, "knows nothing about: stranger", "changed 9 objects")
	r.expectLabels(kube.TierPrefix+"7", "- - - - - - -")
	r.expectLabels("mine", "- - - - - - kept")
	r.expectLevels("fabric", tier1, tier0)
	discoverTopology(r.T, fromFabric+"--apply", "", 0, "the cluster is up to date")

	// Neither a bad dump nor that of another fabric takes the labels away.
	discoverTopology(r.T, "--provider infiniband --input cut.txt --apply", "", 1, "cut short")
	discoverTopology(r.T, "--provider slurm --input - --apply", "SwitchName=s Nodes=other", 1, "nothing to label")
	r.expectLabels(tier0, leavesOfNodes)

	discoverTopology(r.T, "--provider slurm --input - --apply", "SwitchName=s Nodes=p1-r1-n1", 0, "topology.kai.scheduler/fabric\n  - levels: "+tier1)
	r.expectLevels("fabric", tier0)
	r.kubectl("", "label", "topologies.kai.scheduler/fabric", "app.kubernetes.io/managed-by-")
	discoverTopology(r.T, fromFabric+"--apply", "", 0, "someone else made it")
	r.kubectl("", "delete", "topologies.kai.scheduler/fabric")
}

// Two racks have three nodes each, but one node of the first is taken.
func (r fabricRig) testGang() {
	discoverTopology(r.T, fromFabric+"--apply", "", 0)
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: %s, annotations: {pod-group-name: %s}},
  spec: {%s, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}
---
`
	var manifests strings.Builder
	manifests.WriteString(fmt.Sprintf(pod, "taken", "none", "nodeName: p1-r1-n2") + `{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: gang},
  spec: {queue: default-queue, minMember: 3, priorityClassName: train, topologyConstraint: {topology: fabric, requiredTopologyLevel: leaf}}}
---
`)
	for i := range 3 {
		fmt.Fprintf(&manifests, pod, fmt.Sprint("gang-", i), "gang", "schedulerName: allot")
	}
	r.kubectl(manifests.String(), "apply", "-f", "-")
	r.inBackground(func(ctx context.Context) {
		if err := server.Run(ctx, server.Options{Config: r.Config, Log: slog.New(slog.NewTextHandler(r.Output(), nil))}); err != nil {
			r.Error(err)
		}
	})
	r.expect("v1", "pods", "default", "p1-r1-n2 p1-r2-n1 p1-r2-n2 p1-r2-n3", "spec", "nodeName")
}

func (r fabricRig) testCliques() {
	discoverTopology(r.T, fromFabric+"--apply", "", 0)
	discoverTopology(r.T, "--provider nvlink --apply", "", 1, "no node has the label nvidia.com/gpu.clique")
	r.label("p1-r1-n1", `{"`+kube.CliqueLabel+`": "uuid.1"}`)
	r.label("p1-r2-n1", `{"`+kube.CliqueLabel+`": "uuid.1"}`)
	discoverTopology(r.T, "--provider nvlink -o slurm-block", "", 0, "# block001=uuid.1\nBlockName=block001 Nodes=p1-r1-n1,p1-r2-n1\n")
	discoverTopology(r.T, "--provider nvlink --apply", "", 0)
	r.expectLabels(kube.DomainLabel, "uuid.1 - - uuid.1 - - -")
	r.expectLabels(tier0, leavesOfNodes)
	r.expectLevels("fabric-accelerator", kube.DomainLabel)

	// The clique lies across two leaves, so only the spine can be a level above it.
	discoverTopology(r.T, fromFabric+"--apply --clique-label "+kube.CliqueLabel, "", 0)
	r.expectLevels("fabric-accelerator", tier1, kube.DomainLabel)
}

func (r fabricRig) testWatch() {
	discoverTopology(r.T, "--provider slurm --input - --apply", "SwitchName=s Nodes=stranger", 0)
	said := r.runChart("labels")
	r.expectLabels(tier0, leavesOfNodes)
	r.expectLevels("fabric", tier1, tier0)

	writeTopologyFile(r.T, "fabric.txt", "vendid=0x2c9")
	r.addNodes("p1-r3-n1")
	clustertest.Eventually(r, func() error {
		if text := said(); !strings.Contains(text, "will try again") {
			return fmt.Errorf("it said %s", text)
		}
		return nil
	})
	r.expectLabels(tier1, strings.Repeat(spine+" ", 6)+"- -")
	grown := twoRacks
	grown.Racks++
	writeTopologyFile(r.T, "fabric.txt", grown.Fabric().Dump())
	r.expectLabels(tier1, strings.Repeat(spine+" ", 7)+"-")

	r.label("p1-r3-n1", `{"`+tier1+`": "edited"}`)
	r.expectLabels(tier1, strings.Repeat(spine+" ", 7)+"-")
	r.kubectl("", "delete", "node", "p1-r3-n1")
	if text := said(); strings.Contains(text, "forbidden") {
		r.Errorf("it said %s", text)
	}
}

func (r fabricRig) testNFD() {
	const version, namespace = "nfd.k8s-sigs.io/v1alpha1", "node-feature-discovery"
	r.kubectl("", "create", "namespace", namespace)
	discoverTopology(r.T, "--provider slurm --input - --apply -o nfd", "SwitchName=Leaf_1 Nodes=stranger,p1-r1-n1", 0, "nodefeaturegroup/allot-fabric-tier-0-leaf-1-b502100a")
	r.runChart("nfd")
	r.expect(version, "nodefeatures", namespace, strings.TrimSuffix(leavesOfNodes, " -"), "spec", "features", "attributes", "topograph.network", "elements", "fabric-tier-0")
	r.expect(version, "nodefeaturegroups", namespace, strings.TrimSpace(strings.Repeat("NodeFeatureGroup ", 3)), "kind")
}

func (r fabricRig) testSlinky() {
	r.kubectl("", "create", "namespace", "slurm")
	slurmd := func(name, node, labels string, ready bool) {
		r.kubectl(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: slurm, labels: {app.kubernetes.io/name: slurmd, %s}},
  spec: {nodeName: %s, hostname: host-%[1]s, containers: [{name: slurmd, image: none}]}}`, name, labels, node), "apply", "-f", "-")
		if ready {
			_, err := r.Client.CoreV1().Pods("slurm").Patch(r.Context(), name, types.MergePatchType,
				[]byte(`{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`), metav1.PatchOptions{}, "status")
			r.must(err)
		}
	}
	discoverTopology(r.T, fromFabric+"--apply -o slinky-block", "", 1, "no ready pod in slurm")
	slurmd("a", "p1-r1-n1", "", true)
	slurmd("b", "p1-r1-n2", "", false)
	r.runChart("slinky-block")
	first := "# block001=" + leaf1 + "\nBlockName=block001 Nodes=host-a\n"
	r.expect("v1", "configmaps", "slurm", first+"BlockSizes=1\n", "data", "topology.conf")

	r.kubectl("", "patch", "-n", "slurm", "configmap/slurm-topology", "-p", `{"data": {"other.conf": "kept"}}`)
	slurmd("c", "p1-r2-n1", "slurm.node.name: gpu-7", true)
	r.expect("v1", "configmaps", "slurm", first+"# block002="+leaf2+"\nBlockName=block002 Nodes=gpu-7\nBlockSizes=1,2\n", "data", "topology.conf")
	r.expect("v1", "configmaps", "slurm", "kept", "data", "other.conf")
}

// runChart applies the chart, and runs its container's arguments with its service account's token.
// It returns a function that gives all that has been printed.
func (r fabricRig) runChart(output string) (said func() string) {
	const namespace, name = install.DefaultNamespace, "allot-topology"
	helm, err := localcluster.Helm(r.Context(), slog.Default())
	r.must(err)
	manifests := r.execute("", helm, "template", "allot", r.chart, "-n", namespace, "--kube-version=1.34.0",
		"-s", "charts/topology/templates/access.yaml", "-s", "charts/topology/templates/deployment.yaml",
		"--set=global.image.repository=allot,global.image.tag=test,topology.enabled=true,topology.provider=infiniband,topology.secret=keys,topology.output="+output,
		"--set=topology.args={--input=fabric.txt}", "--set-file=topology.files.names=names.csv")
	r.kubectl(manifests, "apply", "-f", "-")
	deployment, err := r.Client.AppsV1().Deployments(namespace).Get(r.Context(), name, metav1.GetOptions{})
	r.must(err)
	pod := deployment.Spec.Template.Spec
	token, err := r.Client.CoreV1().ServiceAccounts(namespace).CreateToken(r.Context(), pod.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	r.must(err)
	config, err := clientcmd.LoadFromFile(r.Kubeconfig)
	r.must(err)
	for user := range config.AuthInfos {
		config.AuthInfos[user] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	}
	r.must(clientcmd.WriteToFile(*config, "account"))

	log, err := os.Create("log")
	r.must(err)
	said = func() string { text, _ := os.ReadFile(log.Name()); return string(text) }
	r.inBackground(func(ctx context.Context) {
		defer log.Close()
		if status := run(ctx, append(pod.Containers[0].Args, "--kubeconfig=account"), nil, log, log); status != 0 || r.Failed() {
			r.Errorf("status %d: %s", status, said())
		}
	})
	return said
}

// otherKinds stand in for the CRDs of Kueue, at its older version, and of Node Feature Discovery. They take any fields.
var otherKinds = func() (text string) {
	for _, c := range [][]any{
		{"topologies", "kueue.x-k8s.io", "Topology", "Cluster", "v1beta1"},
		{"nodefeatures", "nfd.k8s-sigs.io", "NodeFeature", "Namespaced", "v1alpha1"},
		{"nodefeaturegroups", "nfd.k8s-sigs.io", "NodeFeatureGroup", "Namespaced", "v1alpha1"},
	} {
		text += fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s},
  spec: {group: %[2]s, names: {plural: %[1]s, kind: %[3]s}, scope: %[4]s,
    versions: [{name: %[5]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`, c...)
	}
	return text
}()

func (r fabricRig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r fabricRig) inBackground(work func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { work(r.Context()) })
	r.Cleanup(running.Wait)
}

func (r fabricRig) execute(stdin, program string, args ...string) string {
	r.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(r.Context(), program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		r.Fatalf("%v: %v: %s", args, err, &stderr)
	}
	return string(stdout)
}

func (r fabricRig) kubectl(stdin string, args ...string) {
	r.Helper()
	kubectl, err := localcluster.Kubectl(r.Context(), slog.Default())
	r.must(err)
	if args[0] == "apply" {
		args = append(args, "--server-side")
	}
	r.execute(stdin, kubectl, append(args, "--kubeconfig", r.Kubeconfig, "--cache-dir", filepath.Join(filepath.Dir(r.Kubeconfig), "cache"))...)
}

func (r fabricRig) addNodes(names ...string) {
	for _, name := range names {
		r.must(r.AddNodes(r.Context(), localcluster.Node(name, 8)))
	}
}

func (r fabricRig) label(node, labels string) {
	_, err := r.Client.CoreV1().Nodes().Patch(r.Context(), node, types.MergePatchType, []byte(`{"metadata": {"labels": `+labels+`}}`), metav1.PatchOptions{})
	r.must(err)
}

// expect waits until a field of all objects of a kind is as listed, with - where it is missing.
// The nodes of pods are sorted; the rest are in the order of the objects' names.
func (r fabricRig) expect(apiVersion, resource, namespace, want string, field ...string) {
	r.Helper()
	version, _ := schema.ParseGroupVersion(apiVersion)
	client := dynamic.NewForConfigOrDie(r.Config).Resource(version.WithResource(resource)).Namespace(namespace)
	clustertest.Eventually(r, func() error {
		list, err := client.List(r.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		values := make([]string, len(list.Items))
		for i, item := range list.Items {
			values[i] = "-"
			if value, found, _ := unstructured.NestedString(item.Object, field...); found {
				values[i] = value
			}
		}
		if resource == "pods" {
			slices.Sort(values)
		}
		if got := strings.Join(values, " "); got != want {
			return fmt.Errorf("the %s have %q, want %q", resource, got, want)
		}
		return nil
	})
}

func (r fabricRig) expectLabels(key, want string) {
	r.Helper()
	r.expect("v1", "nodes", "", want, "metadata", "labels", key)
}

// expectLevels waits until Allot's Topology and Kueue's both have the keys, and then the node.
func (r fabricRig) expectLevels(name string, keys ...string) {
	r.Helper()
	for _, path := range []string{"kai.scheduler/v1alpha1", "kueue.x-k8s.io/v1beta1"} {
		clustertest.Eventually(r, func() error {
			text, err := r.Client.CoreV1().RESTClient().Get().AbsPath("/apis", path, "topologies", name).SetHeader("Accept", "application/json").DoRaw(r.Context())
			var got []string
			for _, level := range regexp.MustCompile(`"nodeLabel":"(.*?)"`).FindAllSubmatch(text, -1) {
				got = append(got, string(level[1]))
			}
			if err == nil && !slices.Equal(got, append(keys, "kubernetes.io/hostname")) {
				err = fmt.Errorf("%s has the levels %v", path, got)
			}
			return err
		})
	}
}
