package sharing

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"allot.sh/allot/internal/kube"
)

const (
	// cdiPrefix turns a UUID into the name that NVIDIA's device plugin gives the GPU under CDI.
	// Only under that name does a container get the hook that limits its memory.
	cdiPrefix = "k8s.device-plugin.nvidia.com/gpu="

	operatorAPI = "/apis/nvidia.com/v1"
	// cdiMaxAge lets a burst of binds share one request. The GPU Operator may be installed or changed at any time.
	cdiMaxAge = time.Minute
)

// cdiNeedsNoDefault is the GPU Operator from which spec.cdi.enabled alone decides.
var cdiNeedsNoDefault = version.MajorMinor(25, 10)

// clusterPolicy is what Allot reads of the GPU Operator's configuration.
type clusterPolicy struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		CDI struct {
			Enabled bool `json:"enabled"`
			Default bool `json:"default"`
		} `json:"cdi"`
	} `json:"spec"`
}

func (p clusterPolicy) usesCDI() bool {
	operator, err := version.ParseGeneric(p.Metadata.Labels["app.kubernetes.io/version"])
	return p.Spec.CDI.Enabled && (p.Spec.CDI.Default || err == nil && operator.AtLeast(cdiNeedsNoDefault))
}

// naming knows how the cluster's container runtimes want a GPU to be named.
type naming struct {
	mu      sync.Mutex
	cdi     bool
	expires time.Time
}

// prefix returns what goes before each UUID.
func (n *naming) prefix(ctx context.Context, c *kube.Cluster) (_ string, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Now().After(n.expires) {
		if n.cdi, err = usesCDI(ctx, c); err != nil {
			return "", fmt.Errorf("find out whether the GPU Operator uses CDI: %w", err)
		}
		n.expires = time.Now().Add(cdiMaxAge)
	}
	if n.cdi {
		return cdiPrefix, nil
	}
	return "", nil
}

func usesCDI(ctx context.Context, c *kube.Cluster) (bool, error) {
	get := func(path string) ([]byte, error) {
		result := c.Kube.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").Do(ctx)
		body, _ := result.Raw()
		return body, result.Error()
	}
	// Discovery is open to all, so a cluster without the operator needs no permission for it.
	var body []byte
	_, err := get(operatorAPI)
	if err == nil {
		body, err = get(operatorAPI + "/clusterpolicies")
	}
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	var list struct {
		Items []clusterPolicy `json:"items"`
	}
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	return slices.ContainsFunc(list.Items, clusterPolicy.usesCDI), err
}
