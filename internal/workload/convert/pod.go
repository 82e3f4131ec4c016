package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
)

const nodeTypeLabel = "run.ai/type"

// template reads the fields that every kind of workload has. The pod has one container.
func (f *fields) template(container string) *corev1.PodTemplateSpec {
	t := &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: f.texts("labels"), Annotations: f.texts("annotations")},
		Spec: corev1.PodSpec{
			SchedulerName: "allot", HostIPC: f.isSet("hostIpc"), HostNetwork: f.isSet("hostNetwork"),
			Containers: []corev1.Container{{
				Name: container, Image: f.text("image"), ImagePullPolicy: f.pullPolicy(),
				Command: f.words("command"), Args: f.words("arguments"), WorkingDir: f.text("workingDir"),
				Env: f.environment(), Stdin: f.isSet("stdin"), TTY: f.isSet("tty"), Resources: f.resources(),
			}},
		},
	}
	if t.Spec.Containers[0].Image == "" {
		f.fail("image", "is required")
	}
	if nodeType := f.text("nodeType"); nodeType != "" {
		t.Spec.NodeSelector = map[string]string{nodeTypeLabel: nodeType}
	}
	for _, it := range f.items("tolerations") {
		t.Spec.Tolerations = append(t.Spec.Tolerations, decode[corev1.Toleration](f, it))
	}
	f.gpus(t)
	f.volumes(&t.Spec)
	f.security(&t.Spec)
	return t
}

func (f *fields) pullPolicy() corev1.PullPolicy {
	text := f.text("imagePullPolicy")
	for _, policy := range []corev1.PullPolicy{"", corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever} {
		if strings.EqualFold(text, string(policy)) {
			return policy
		}
	}
	f.fail("imagePullPolicy", "%q is not Always, IfNotPresent or Never", text)
	return ""
}

func (f *fields) environment() (variables []corev1.EnvVar) {
	for _, it := range f.items("environment") {
		v := corev1.EnvVar{Name: it.key, Value: f.scalar(it.field, it.value)}
		if reference, ok := strings.CutPrefix(v.Value, "SECRET:"); ok {
			secret, key, _ := strings.Cut(reference, ",")
			if secret == "" || key == "" {
				f.fail(it.field, "expected SECRET:name,key")
			}
			v.Value, v.ValueFrom = "", &corev1.EnvVarSource{
				SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key},
			}
		}
		variables = append(variables, v)
	}
	return variables
}

func (f *fields) resources() corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if q := f.quantity(string(name)); q != nil {
			r.Requests[name] = *q
		}
		if q := f.quantity(string(name) + "Limit"); q != nil {
			r.Limits[name] = *q
		}
	}
	for _, it := range f.items("extendedResources") {
		extended := decode[struct {
			Resource corev1.ResourceName `json:"resource"`
			Quantity json.RawMessage     `json:"quantity"`
		}](f, it)
		if q := f.quantityIn(it.field, f.scalar(it.field, extended.Quantity)); q != nil {
			r.Limits[cmp.Or(extended.Resource, corev1.ResourceName(it.key))] = *q
		} else {
			f.fail(it.field, "needs a quantity")
		}
	}
	return r
}

// gpus asks for whole devices, for a share or an amount of each device, or for MIG instances.
func (f *fields) gpus(t *corev1.PodTemplateSpec) {
	container := &t.Spec.Containers[0]
	gpu, devices := *cmp.Or(f.quantity("gpu"), &resource.Quantity{}), f.count("gpuDevices")
	share, memory, profile := gpu.AsApproximateFloat64(), f.quantity("gpuMemory"), f.text("migProfile")
	shareLimit, memoryLimit := f.quantity("gpuLimit"), f.quantity("gpuMemoryLimit")
	count := int64(*cmp.Or(devices, new(int32(1))))
	isShare := share > 0 && share < 1
	switch whole := gpu.Value(); {
	case share > 0 && (memory != nil || profile != "") || memory != nil && profile != "":
		f.fail("gpu", "only one of gpu, gpuMemory and migProfile may be given")
	case share > 1 && (float64(whole) != share || devices != nil && count != whole):
		f.fail("gpu", "%v is neither a share of one GPU nor the whole number of devices", share)
	case count == 0 && (share > 0 || memory != nil || profile != ""):
		f.drop("gpuDevices", "it is 0, so gpu, gpuMemory and migProfile ask for nothing")
	case count == 0:
	case isShare:
		t.Annotations[api.GPUFractionAnnotation] = decimal(gpu)
	case memory != nil:
		t.Annotations[api.ContainerPrefix+container.Name+api.MemoryRequestSuffix] = memory.String()
	case profile != "":
		container.Resources.Limits[corev1.ResourceName("nvidia.com/mig-"+profile)] = *resource.NewQuantity(count, resource.DecimalSI)
	case devices != nil || share >= 1:
		container.Resources.Limits["nvidia.com/gpu"] = *resource.NewQuantity(max(count, whole), resource.DecimalSI)
	}
	if count > 1 && (isShare || memory != nil) {
		t.Annotations[api.GPUCountAnnotation] = strconv.FormatInt(count, 10)
	}

	switch {
	case shareLimit == nil || shareLimit.Cmp(gpu) == 0:
	case shareLimit.Cmp(gpu) < 0:
		f.fail("gpuLimit", "is less than gpu")
	case !isShare || shareLimit.CmpInt64(1) >= 0:
		f.drop("gpuLimit", "a limit must be a share below 1, on top of a share")
	default:
		t.Annotations["kai.scheduler/container."+container.Name+".gpu-memory.portion.limit"] = decimal(*shareLimit)
	}
	switch {
	case memoryLimit == nil:
	case memory == nil:
		f.drop("gpuMemoryLimit", "it needs gpuMemory")
	case memoryLimit.Cmp(*memory) < 0:
		f.fail("gpuMemoryLimit", "is less than gpuMemory")
	default:
		t.Annotations[api.ContainerPrefix+container.Name+api.MemoryLimitSuffix] = memoryLimit.String()
	}
}

func decimal(share resource.Quantity) string { return strings.TrimRight(share.AsDec().String(), "0") }

func (f *fields) volumes(spec *corev1.PodSpec) {
	mount := func(name, path string, readOnly bool, source corev1.VolumeSource) {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: readOnly})
	}
	for i, it := range f.items("pvcs") {
		claim := decode[struct {
			ClaimName string `json:"claimName"`
			Existing  bool   `json:"existingPvc"`
			Path      string `json:"path"`
			ReadOnly  bool   `json:"readOnly"`
		}](f, it)
		if claim.ClaimName == "" || claim.Path == "" {
			f.drop(it.field, "it needs claimName and path")
			continue
		}
		if !claim.Existing {
			f.drop(it.field, "the claim "+claim.ClaimName+" is mounted, but you must create it")
		}
		mount(fmt.Sprint("claim-", i), claim.Path, claim.ReadOnly,
			corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.ClaimName}})
	}
	if f.isSet("largeShm") {
		mount("shm", "/dev/shm", false, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}})
	}
}

func (f *fields) security(spec *corev1.PodSpec) {
	context := corev1.SecurityContext{
		RunAsUser: f.id("runAsUid"), RunAsGroup: f.id("runAsGid"), AllowPrivilegeEscalation: f.boolean("allowPrivilegeEscalation"),
	}
	if f.isSet("runAsUser") && context.RunAsUser == nil {
		f.drop("runAsUser", "the submitter's ID is not in the file, so set runAsUid")
	}
	if context != (corev1.SecurityContext{}) {
		spec.Containers[0].SecurityContext = &context
	}
	var groups []int64
	for _, text := range strings.FieldsFunc(f.text("supplementalGroups"), func(r rune) bool { return r == ';' || r == ',' }) {
		id, err := parseID(text)
		if groups = append(groups, id); err != nil {
			f.fail("supplementalGroups", "%q is not an ID", text)
		}
	}
	if groups != nil {
		spec.SecurityContext = &corev1.PodSecurityContext{SupplementalGroups: groups}
	}
}
