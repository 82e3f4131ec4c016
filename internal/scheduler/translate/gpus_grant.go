package translate

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
)

// grantedDevice is a UUID, alone or as the device plugin's CDI name.
var grantedDevice = regexp.MustCompile(`^(k8s\.device-plugin\.nvidia\.com/gpu=)?(GPU-[0-9a-fA-F-]{1,64})$`)

// GPUGrant is what a bound pod's annotations give one of its containers.
type GPUGrant struct {
	// Devices is the annotation as it stands. UUIDs has all that it names, and CDI those that it names that way.
	Devices    string
	UUIDs, CDI []string
	// Groups are the ids of the pod's shared GPUs.
	Groups []string
	// The sizes are zero if the scheduler did not know how large the GPUs are. Then there are shares.
	RequestMiB, LimitMiB int64
	Share, LimitShare    int64
	SMSharing            bool
	Enforcement          api.GPUEnforcement // the weakest that it accepts
}

// GPUGrantOf reads a container's fraction as a node agent must. It returns nil for one that has none.
func GPUGrantOf(meta metav1.ObjectMeta, container string) (_ *GPUGrant, problem string) {
	r := requestReader{pod: &corev1.Pod{ObjectMeta: meta}, GPURequest: GPURequest{Container: container}}
	// A container's name has no dot, so the prefix matches no other's keys.
	keys := keysWhere(meta.Annotations, func(key string) bool { return strings.HasPrefix(key, r.Key(".")) })
	keys = slices.DeleteFunc(keys, func(key string) bool { return key == r.Key(api.ComputeModeSuffix) }) // nothing by itself
	if len(keys) == 0 {
		return nil, ""
	}
	for _, key := range keys {
		if name, _ := containerOf(key); name != container {
			r.fail(key, "is not one that Allot knows")
		}
	}
	r.readMode()
	g := &GPUGrant{SMSharing: r.Mode == smSharing, Enforcement: r.enforcement()}
	r.readGrantedSize(g)
	r.readGrantedDevices(g)
	for _, key := range GroupLabels(r.pod) {
		g.Groups = append(g.Groups, meta.Labels[key])
	}
	return g, r.problem
}

func (r *requestReader) readGrantedSize(g *GPUGrant) {
	requestKey, limitKey := r.Key(api.MemoryRequestSuffix), r.Key(api.MemoryLimitSuffix)
	request, limit := r.bytes(requestKey), r.bytes(limitKey)
	g.RequestMiB, g.LimitMiB = wholeMiB(cmp.Or(request, limit)), wholeMiB(cmp.Or(limit, request))
	if limit > 0 && request > limit {
		r.fail(requestKey, "is above %s", limitKey)
	}
	if g.RequestMiB > 0 {
		return
	}
	g.Share = r.share(api.GPUFractionAnnotation)
	if g.Share == 0 {
		r.fail(requestKey, "is missing")
	}
	g.LimitShare = max(g.Share, r.shareLimit(g.Share))
}

func (r *requestReader) readGrantedDevices(g *GPUGrant) {
	key := r.Key(api.DevicesSuffix)
	if !r.has(key) {
		r.fail(key, "is missing: only Allot's scheduler can give a fraction its GPU")
		return
	}
	g.Devices = r.pod.Annotations[key]
	for _, device := range strings.SplitN(g.Devices, ",", maxDevices) {
		parts := grantedDevice.FindStringSubmatch(device)
		if parts == nil || slices.Contains(g.UUIDs, parts[2]) {
			r.malformed(key, "a list of distinct GPU UUIDs")
			return
		}
		if g.UUIDs = append(g.UUIDs, parts[2]); parts[1] != "" {
			g.CDI = append(g.CDI, device)
		}
	}
}
