package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"allot.sh/allot/internal/nodeagent/nodestatus"
	"allot.sh/allot/internal/scheduler/translate"
)

const (
	driverLabel      = "nvidia.com/cuda.driver-version.major"
	olderDriverLabel = "nvidia.com/cuda.driver.major"
	// driverWithLimits is the first that holds a container to its memory.
	driverWithLimits = "615"

	nvidiaRuntimeClass = "nvidia"
	// nriNamespacesVariable, in the toolkit's environment, lists the namespaces whose pods may ask for every GPU in the operator's NRI mode.
	nriNamespacesVariable = "NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES"

	runtimeClassAdvice = "Set the chart's agent.runtimeClassName to the class of NVIDIA's runtime, or to nothing if that is the default one. " +
		"After turning on the GPU Operator's NRI mode, run `helm upgrade`."
)

var clusterPolicies = schema.GroupVersionResource{Group: "nvidia.com", Version: "v1", Resource: "clusterpolicies"}

// clusterPolicy is what the doctor reads of the GPU Operator's configuration.
type clusterPolicy struct {
	Spec struct {
		CDI struct {
			Enabled bool `json:"enabled"`
			NRI     bool `json:"nriPluginEnabled"`
		} `json:"cdi"`
		Toolkit struct {
			Env []corev1.EnvVar `json:"env"`
		} `json:"toolkit"`
	} `json:"spec"`
	Status struct {
		State     string `json:"state"`
		Namespace string `json:"namespace"`
	} `json:"status"`
}

func (c *cluster) readOperator(ctx context.Context) read[clusterPolicy] {
	if served, err := c.serves(ctx, clusterPolicies); !served {
		return read[clusterPolicy]{err: err}
	}
	policies, err := listAs[clusterPolicy](ctx, c, clusterPolicies)
	if len(policies) == 0 {
		return read[clusterPolicy]{err: err}
	}
	return read[clusterPolicy]{object: policies[0]}
}

func (p *clusterPolicy) givesGPUsTo(namespace string) bool {
	return namespace == p.Status.Namespace || slices.ContainsFunc(p.Spec.Toolkit.Env, func(v corev1.EnvVar) bool {
		return v.Name == nriNamespacesVariable && slices.Contains(strings.Split(strings.ReplaceAll(v.Value, " ", ""), ","), namespace)
	})
}

func runtimeOf(node *corev1.Node) (name, release string) {
	name, release, _ = strings.Cut(node.Status.NodeInfo.ContainerRuntimeVersion, "://")
	return name, release
}

// runs reports whether a node has a runtime, in a version from one up to, and not including, another.
func runs(node *corev1.Node, runtime, from, before string) bool {
	name, text := runtimeOf(node)
	return name == runtime && isBefore(text, version.MustParseGeneric(before)) && !isBefore(text, version.MustParseGeneric(from))
}

func lacksNRI(node *corev1.Node) bool {
	return runs(node, "containerd", "0.0", "1.7") || runs(node, "cri-o", "0.0", "1.26") || strings.HasPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, "docker:")
}

func dropsCDI(node *corev1.Node) bool {
	return nodestatus.DropsCDI(runtimeOf(node)) && !lacksNRI(node)
}

// checkRuntime looks at what the node agent needs of the container runtime. Whole GPUs need nothing of it.
func checkRuntime(_ context.Context, e *exam) {
	nodes := e.nvidiaNodes()
	e.findIn(namesOf(nodes, lacksNRI), e.forFractions(), "The container runtime has no NRI, so fractions cannot run on", "Upgrade these nodes to containerd 2.1 or later.")
	if dropping := namesOf(nodes, dropsCDI); len(dropping) > 0 && !e.unread(e.operator.err, "read the GPU Operator's ClusterPolicy, to see whether it uses CDI") {
		if e.operator.object != nil && e.operator.object.Spec.CDI.Enabled {
			e.findIn(dropping, e.forFractions(), "The GPU Operator uses CDI, and containerd drops the CDI devices of NRI plugins, so fractions get no GPU on",
				"Upgrade containerd to 2.1 or 1.7.30, or later. Until then, give each fractional pod runtimeClassName: nvidia.")
		}
	}
	e.findIn(namesOf(nodes, func(node *corev1.Node) bool { return node.Status.NodeInfo.ContainerRuntimeVersion == "" }), Unchecked,
		"Nodes do not say which container runtime they have", "That is as expected of simulated nodes. On others, see to the kubelet.")
	if e.agent.object != nil { // then it says itself whether it has reached NRI, and its pods whether they can run
		e.pass("The runtimes of the nodes with GPUs suit the node agent")
		return
	}
	e.findIn(namesOf(nodes, func(node *corev1.Node) bool { return runs(node, "containerd", "1.7", "2.0") }), Warning,
		"containerd 1.7 has NRI off by default, and fractions need it on", "Turn on its plugin io.containerd.nri.v1.nri, or upgrade to 2.1 or later.")
	platforms := map[string]bool{}
	for _, node := range e.nodes {
		platforms[node.Labels[corev1.LabelArchStable]] = true
	}
	if len(nodes) > 0 && platforms["amd64"] && platforms["arm64"] {
		e.pass("The runtimes of the nodes with GPUs suit the node agent. Nodes are both amd64 and arm64, so Allot's image must be too")
	}
	e.pass("The runtimes of the nodes with GPUs suit the node agent")
}

// checkDriver looks at NVIDIA's driver and container toolkit, as labels and the GPU Operator tell of them.
func checkDriver(ctx context.Context, e *exam) {
	if e.nodesErr == nil { // a node whose upgrade has failed offers no GPUs
		e.findIn(namesOf(e.nodes, func(node *corev1.Node) bool { return node.Labels[translate.DriverUpgradeLabel] == "upgrade-failed" }), Warning,
			"The GPU Operator has failed to upgrade the driver, so no fraction runs on",
			"Its log and the nodes' events say why. To have it try again, set their label "+translate.DriverUpgradeLabel+" to upgrade-required.")
	}
	nodes := e.nvidiaNodes()
	if len(nodes) == 0 {
		return
	}
	e.checkToolkit(ctx)
	drivers, weak := map[string]bool{}, false
	for _, node := range nodes {
		if major := cmp.Or(node.Labels[driverLabel], node.Labels[olderDriverLabel]); major != "" {
			drivers[major], weak = true, weak || isBefore(major+".0", version.MustParseGeneric(driverWithLimits+".0"))
		}
	}
	versions := strings.Join(slices.Sorted(maps.Keys(drivers)), ", ")
	switch {
	case versions == "":
		e.find(Unchecked, "No node has the label "+driverLabel+", so the driver's version is not known", "Run NVIDIA's GPU Feature Discovery, or `allot agent check` on a node.")
	case weak:
		e.find(OK, fmt.Sprintf("The driver is %s. Before %s only MPS holds a fraction to its memory, and a process can lift that limit", versions, driverWithLimits), "")
	default:
		e.find(OK, fmt.Sprintf("The driver is %s, which can hold a fraction to its memory under cgroup v2", versions), "")
	}
}

// checkToolkit finds whether the node agent's pods would be given the driver's libraries.
func (e *exam) checkToolkit(ctx context.Context) {
	if e.unread(e.operator.err, "read the GPU Operator's ClusterPolicy") {
		return
	}
	operator := e.operator.object
	if operator != nil && operator.Status.State == "notReady" {
		e.find(Warning, "The GPU Operator says that it is not ready", "See its pods, and `kubectl describe clusterpolicy`.")
	}
	switch inNRIMode := operator != nil && operator.Spec.CDI.NRI; {
	case inNRIMode && !operator.givesGPUsTo(e.namespace):
		e.find(e.forFractions(), "The GPU Operator is in NRI mode, and gives no GPUs to the node agent in "+e.namespace,
			fmt.Sprintf("Add %s to %s in the operator's toolkit.env.", e.namespace, nriNamespacesVariable))
	case !inNRIMode && e.agent.object == nil: // an agent's own class is tried with its pod
		class := found(e.kube.NodeV1().RuntimeClasses().Get(ctx, nvidiaRuntimeClass, metav1.GetOptions{}))
		if !e.unread(class.err, "read RuntimeClasses") && class.absent() {
			e.find(Warning, "There is no RuntimeClass nvidia, under which the node agent runs by default", runtimeClassAdvice)
		}
	}
}
