package api

// Annotations with which users ask for a fraction of a GPU for a pod.
const (
	// GPUFractionAnnotation is a share of one GPU, strictly between 0 and 1.
	GPUFractionAnnotation = "gpu-fraction"
	// GPUMemoryAnnotation is a whole number of MiB of one GPU.
	GPUMemoryAnnotation = "gpu-memory"
	// GPUFractionLimitAnnotation, beside GPUFractionAnnotation, is the largest share that it may use.
	GPUFractionLimitAnnotation = "gpu-fraction.limit"
	// GPUMemoryLimitAnnotation, beside GPUMemoryAnnotation, is the most that it may use, as a quantity with a unit.
	GPUMemoryLimitAnnotation = "gpu-memory.limit"
	// GPUCountAnnotation is how many GPUs of one node must each give that much.
	GPUCountAnnotation = "gpu-fraction-num-devices"
	// GPUContainerAnnotation names the container that gets them, by default the first.
	GPUContainerAnnotation = "gpu-fraction-container-name"
)

// An annotation about one container is ContainerPrefix, its name and a suffix.
const (
	ContainerPrefix = "nvidia.com/container."
	// MemoryRequestSuffix gives the quantity of each GPU's memory that is guaranteed and charged.
	MemoryRequestSuffix = ".gpu-memory.request"
	// MemoryLimitSuffix gives the most that it may use.
	MemoryLimitSuffix = ".gpu-memory.limit"
	// ComputeModeSuffix gives "time-slicing", the default, or "sm-sharing".
	ComputeModeSuffix = ".gpu-compute.mode"
	// DevicesSuffix gives the UUIDs or CDI names of its GPUs, joined by commas. Only Allot may write it.
	DevicesSuffix = ".gpus.devices"
)

// What Allot writes about shared GPUs.
const (
	// GPUGroupLabel, on a pod or reservation pod, is the id of its shared GPU. A
	// pod with several has this, "/" and the id as a key for each.
	GPUGroupLabel = "runai-gpu-group"
	// GPUUUIDAnnotation, on a reservation pod, is the UUID of the GPU that it was given.
	GPUUUIDAnnotation = "run.ai/reserve_for_gpu_index"
	// DerivedMemoryAnnotation, on a pod, says that its memory request and limit
	// were worked out from its GPUFractionAnnotation, which is what counts.
	DerivedMemoryAnnotation = "allot.sh/gpu-memory-derived"
)

// SharingReadyCondition is true on a node that can give containers fractions of its GPUs.
const SharingReadyCondition = "gpu-fractioning.nvidia.com/Ready"
