package translate

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
)

const (
	// A limit given as a share is under a prefix of its own.
	portionPrefix = "kai.scheduler/container."
	portionSuffix = ".gpu-memory.portion.limit"

	podModeAnnotation = "kai.scheduler/gpu-compute-sharing-mode"
	mpsAnnotation     = "mps"
	// configMapAnnotation is how KAI's webhook names the ConfigMaps that it points a pod at.
	configMapAnnotation = "runai/shared-gpu-configmap"

	timeSlicing = "time-slicing"
	smSharing   = "sm-sharing"

	maxDevices = 1024
	maxMiB     = model.MaxAmount / mebibyte
	// maxContainerName leaves room in the 63 characters that an annotation has after its slash.
	maxContainerName = 63 - len("container.") - len(api.MemoryRequestSuffix)
)

// GPURequest is what a pod's annotations say about its fraction. It has no Devices if there is none.
type GPURequest struct {
	model.Fraction
	Container  string
	LimitShare int64 // the most that it may use of a GPU, if that is given as a share
	// ConfigMap is set if KAI's webhook has made the container read its GPUs from this
	// ConfigMap and from one with "-evar" appended. Both are made just before the bind.
	ConfigMap string
}

// Key returns one of the container's annotations.
func (r GPURequest) Key(suffix string) string { return api.ContainerPrefix + r.Container + suffix }

// Annotatable reports whether the container's name is short enough for its annotations.
func (r GPURequest) Annotatable() bool { return len(r.Container) <= maxContainerName }

// GPURequestOf reads a pod's fraction. With a problem, it still returns as much as could be read.
func GPURequestOf(pod *corev1.Pod) (_ GPURequest, problem string) {
	r := requestReader{pod: pod}
	r.readContainer()
	r.readSize()
	r.readMode()
	asked := r.Share > 0 || r.MiB > 0
	if asked {
		r.Devices = int(cmp.Or(r.count(api.GPUCountAnnotation, maxDevices), 1))
	}
	switch {
	case !asked && r.has(api.GPUCountAnnotation):
		r.fail(api.GPUCountAnnotation, "needs a fraction, such as %s", api.GPUFractionAnnotation)
	case !asked && pod.Annotations[mpsAnnotation] == "true":
		r.fail(mpsAnnotation, "needs a fraction, such as %s", api.GPUFractionAnnotation)
	case asked && wholeGPUs(pod) != "":
		r.fail(r.source, "cannot be combined with a request for %s", wholeGPUs(pod))
	case asked && !r.Annotatable() && r.ConfigMap == "":
		r.fail(r.source, "needs a container name of at most %d characters, and %s is longer", maxContainerName, r.Container)
	}
	if !asked {
		return GPURequest{}, r.problem
	}
	return r.GPURequest, r.problem
}

// requestReader keeps the first problem that it meets, and reads on.
type requestReader struct {
	GPURequest
	pod     *corev1.Pod
	source  string // the annotation that gives the size
	problem string
}

func (r *requestReader) has(key string) bool {
	_, ok := r.pod.Annotations[key]
	return ok
}

func (r *requestReader) fail(key, format string, args ...any) {
	if r.problem == "" {
		r.problem = "its annotation " + key + " " + fmt.Sprintf(format, args...)
	}
}

func (r *requestReader) malformed(key, want string) {
	r.fail(key, "is %.40q, not %s", r.pod.Annotations[key], want)
}

// readContainer finds the one container that all of the annotations must agree on.
func (r *requestReader) readContainer() {
	spec := &r.pod.Spec
	name, settled := r.pod.Annotations[api.GPUContainerAnnotation]
	older := r.has(api.GPUFractionAnnotation) || r.has(api.GPUMemoryAnnotation)
	if older && !settled && len(spec.Containers) > 0 {
		name, settled = spec.Containers[0].Name, true
	}
	for _, key := range keysWhere(r.pod.Annotations, isContainerKey) {
		switch container, known := containerOf(key); {
		case !known:
			r.fail(key, "is not one that Allot knows")
		case strings.HasSuffix(key, api.DevicesSuffix): // never believed
		case settled && container != name:
			r.fail(key, "is for another container than %.63q, and only one can have a fraction", name)
		case !older && indexOf(spec.Containers, container) < 0:
			r.fail(key, "names no regular container of the pod")
		default:
			name, settled = container, true
		}
	}
	r.Container = name

	var position string
	if i := indexOf(spec.InitContainers, name); i >= 0 {
		position = "i" + strconv.Itoa(i)
	} else if i := indexOf(spec.Containers, name); i >= 0 {
		position = strconv.Itoa(i)
	} else if older {
		r.malformed(api.GPUContainerAnnotation, "a container of the pod")
	}
	if prefix := r.pod.Annotations[configMapAnnotation]; prefix != "" {
		r.ConfigMap = prefix + "-" + position
	}
}

func isContainerKey(key string) bool {
	return strings.HasPrefix(key, api.ContainerPrefix) || strings.HasPrefix(key, portionPrefix) && strings.HasSuffix(key, portionSuffix)
}

func containerOf(key string) (name string, known bool) {
	if rest, ok := strings.CutPrefix(key, portionPrefix); ok {
		return strings.CutSuffix(rest, portionSuffix)
	}
	for _, suffix := range [...]string{api.MemoryRequestSuffix, api.MemoryLimitSuffix, api.ComputeModeSuffix, api.DevicesSuffix} {
		if name, ok := strings.CutSuffix(strings.TrimPrefix(key, api.ContainerPrefix), suffix); ok {
			return name, true
		}
	}
	return "", false
}

func indexOf(containers []corev1.Container, name string) int {
	return slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name })
}

func (r *requestReader) readSize() {
	requestKey, limitKey := r.Key(api.MemoryRequestSuffix), r.Key(api.MemoryLimitSuffix)
	share, memory := r.share(api.GPUFractionAnnotation), r.count(api.GPUMemoryAnnotation, maxMiB)
	r.LimitShare = r.shareLimit(share)
	var request, limit int64
	if share == 0 || !r.has(api.DerivedMemoryAnnotation) {
		request, limit = r.bytes(requestKey), r.bytes(limitKey)
	}
	// Binding writes the pod's own limit, in either form, as its container's.
	hasOwnLimit := r.memoryLimit(memory, limit) > 0 || r.LimitShare > 0

	switch {
	case share > 0 && memory > 0:
		r.fail(api.GPUFractionAnnotation, "cannot be combined with %s", api.GPUMemoryAnnotation)
	case limit > 0 && (memory > 0 || share > 0) && !hasOwnLimit:
		r.fail(limitKey, "cannot be combined with %s or %s", api.GPUFractionAnnotation, api.GPUMemoryAnnotation)
	case request > 0 && memory > 0 && wholeMiB(request) != memory:
		r.fail(requestKey, "differs from %s", api.GPUMemoryAnnotation)
	case limit > 0 && request > limit:
		r.fail(requestKey, "is above %s", limitKey)
	}

	switch {
	case request > 0:
		r.MiB, r.source = wholeMiB(request), requestKey
	case share > 0:
		r.Share, r.source = share, api.GPUFractionAnnotation
	case memory > 0:
		r.MiB, r.source = memory, api.GPUMemoryAnnotation
	default:
		r.MiB, r.source = wholeMiB(limit), limitKey
	}
}

// shareLimit reads the limit that goes with a share. It has two keys: the pod's and the container's.
func (r *requestReader) shareLimit(share int64) (limit int64) {
	for _, key := range [...]string{api.GPUFractionLimitAnnotation, portionPrefix + r.Container + portionSuffix} {
		switch stated := r.share(key); {
		case stated == 0:
		case share == 0 || stated < share:
			r.fail(key, "needs a %s that is not above it", api.GPUFractionAnnotation)
		case stated%10 != 0:
			r.malformed(key, "a share with at most 5 decimals")
		case limit > 0 && stated != limit:
			r.fail(key, "differs from %s", api.GPUFractionLimitAnnotation)
		default:
			limit = stated
		}
	}
	return limit
}

// memoryLimit reads the limit, in bytes, that goes with so many MiB. The container's own must agree, if it has one.
func (r *requestReader) memoryLimit(mib, containerLimit int64) int64 {
	const key = api.GPUMemoryLimitAnnotation
	limit := r.bytes(key)
	_, notANumber := strconv.ParseFloat(r.pod.Annotations[key], 64)
	switch {
	case limit == 0:
	case notANumber == nil: // it could be meant as bytes or as MiB
		r.malformed(key, "a quantity with a unit")
	case mib == 0 || limit < mib*mebibyte:
		r.fail(key, "needs a %s that is not above it", api.GPUMemoryAnnotation)
	case containerLimit > 0 && containerLimit != limit:
		r.fail(r.Key(api.MemoryLimitSuffix), "differs from %s", key)
	}
	return limit
}

func wholeMiB(bytes int64) int64 { return (bytes + mebibyte - 1) / mebibyte }

func (r *requestReader) readMode() {
	r.Mode = timeSlicing
	for _, key := range [...]string{podModeAnnotation, r.Key(api.ComputeModeSuffix)} {
		if mode := r.pod.Annotations[key]; mode == timeSlicing || mode == smSharing {
			r.Mode = mode
		} else if r.has(key) {
			r.malformed(key, timeSlicing+" or "+smSharing)
		}
	}
}

// share, count and bytes return zero for an annotation that is absent or malformed.

func (r *requestReader) share(key string) int64 {
	if !r.has(key) {
		return 0
	}
	share, err := strconv.ParseFloat(r.pod.Annotations[key], 64)
	if err == nil && share >= 1.0/model.OneGPU && share < 1 {
		return min(int64(math.Round(share*model.OneGPU)), model.OneGPU-1)
	}
	r.malformed(key, "a share of at least 0.000001 and below 1")
	return 0
}

func (r *requestReader) count(key string, most int64) int64 {
	if !r.has(key) {
		return 0
	}
	n, err := strconv.ParseInt(r.pod.Annotations[key], 10, 64)
	if err == nil && n >= 1 && n <= most {
		return n
	}
	r.malformed(key, fmt.Sprintf("a whole number from 1 to %d", most))
	return 0
}

// modestQuantity keeps out long exponents, on which ParseQuantity can spend minutes.
var modestQuantity = regexp.MustCompile(`^\+?[\d.]{1,30}([a-zA-Z]{1,2}|[eE][+-]?\d{1,2})?$`)

func (r *requestReader) bytes(key string) int64 {
	if !r.has(key) {
		return 0
	}
	if text := r.pod.Annotations[key]; modestQuantity.MatchString(text) {
		q, err := resource.ParseQuantity(text)
		if size := q.AsApproximateFloat64(); err == nil && size >= mebibyte && size <= model.MaxAmount {
			return q.Value()
		}
	}
	r.malformed(key, "a quantity from 1Mi to 64Ti")
	return 0
}

// wholeGPUs returns a resource with which the pod asks the kubelet for GPUs or MIG devices, or "".
func wholeGPUs(pod *corev1.Pod) (found corev1.ResourceName) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, list := range [...]corev1.ResourceList{c.Resources.Requests, c.Resources.Limits} {
			for name, amount := range list {
				if !amount.IsZero() && (IsGPU(name) || strings.HasPrefix(string(name), migPrefix)) {
					found = max(found, name)
				}
			}
		}
	}
	return found
}
