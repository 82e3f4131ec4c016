// A stand-in for libnvidia-ml.so.1, with two GPUs of 16 GiB. It enforces nothing.
// Its state is in files on the node, which it reaches through the node's first process:
//
//   unloaded     if present, the driver is not loaded
//   unlimited    if present, the GPUs take no memory limits
//   process      "GPU PID BYTES PERCENT", for the one process that uses a GPU
//   GPU-CGROUP   "REQUEST LIMIT", by the GPU's index and the cgroup's own name
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define STATE "/proc/1/root/run/nvml/"

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9, OPERATING_SYSTEM = 17 };

typedef unsigned long long bytes;
typedef const unsigned *device;
static const unsigned devices[] = {0, 1};

int nvmlInit(void) { return access(STATE "unloaded", F_OK) == 0 ? DRIVER_NOT_LOADED : SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int status) {
	return status == DRIVER_NOT_LOADED ? "Driver Not Loaded" : status == NOT_SUPPORTED ? "Not Supported" : "Unknown Error";
}

int nvmlSystemGetDriverVersion(char *text, unsigned size) { snprintf(text, size, "615.0"); return SUCCESS; }
int nvmlDeviceGetCount(unsigned *count) { *count = 2; return SUCCESS; }
int nvmlDeviceGetHandleByIndex(unsigned index, device *d) { *d = &devices[index]; return SUCCESS; }
int nvmlDeviceGetMigMode(device d, unsigned *current, unsigned *pending) { return NOT_SUPPORTED; }
int nvmlDeviceGetUUID(device d, char *text, unsigned size) { snprintf(text, size, "GPU-abcdef-%u", *d); return SUCCESS; }

struct use { unsigned count, gpu, pid, percent; bytes memory; };

static struct use use_of(device d) {
	struct use u = {0};
	FILE *file = fopen(STATE "process", "r");
	if (file) {
		u.count = fscanf(file, "%u %u %llu %u", &u.gpu, &u.pid, &u.memory, &u.percent) == 4 && u.gpu == *d;
		fclose(file);
	}
	return u.count ? u : (struct use){0};
}

struct memory { bytes total, free, used; };
struct rates { unsigned gpu, memory; };
struct process { unsigned pid; bytes memory; };
struct sample { unsigned pid; bytes time; unsigned sm, memory, encoder, decoder; };

int nvmlDeviceGetMemoryInfo(device d, struct memory *m) {
	*m = (struct memory){.total = 16ULL << 30, .used = use_of(d).memory};
	return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(device d, struct rates *r) { *r = (struct rates){use_of(d).percent}; return SUCCESS; }
int nvmlDeviceGetGraphicsRunningProcesses(device d, unsigned *count, struct process *p) { *count = 0; return SUCCESS; }

int nvmlDeviceGetComputeRunningProcesses(device d, unsigned *count, struct process *p) {
	struct use u = use_of(d);
	*count = u.count;
	*p = (struct process){u.pid, u.memory};
	return SUCCESS;
}

int nvmlDeviceGetProcessUtilization(device d, struct sample *s, unsigned *count, bytes since) {
	struct use u = use_of(d);
	if (!u.percent) return NOT_FOUND;
	*count = 1;
	if (!s) return INSUFFICIENT_SIZE;
	*s = (struct sample){u.pid, since + 1, u.percent};
	return SUCCESS;
}

struct limits { const char *cgroup; bytes soft, hard; };

static int limits_file(device d, struct limits *l, char path[static 512]) {
	if (access(STATE "unlimited", F_OK) == 0) return NOT_SUPPORTED;
	snprintf(path, 512, "%s/cgroup.procs", l->cgroup);
	if (access(path, F_OK) != 0) return OPERATING_SYSTEM;
	snprintf(path, 512, STATE "%u-%s", *d, strrchr(l->cgroup, '/') + 1);
	return SUCCESS;
}

int nvmlDeviceSetMemoryLimits_v1(device d, struct limits *l) {
	char path[512];
	int status = limits_file(d, l, path);
	if (status != SUCCESS) return status;
	if (l->soft == 0 && l->hard == UINT64_MAX) {
		unlink(path);
		return SUCCESS;
	}
	FILE *file = fopen(path, "w");
	if (!file) return OPERATING_SYSTEM;
	fprintf(file, "%llu %llu", l->soft, l->hard);
	return fclose(file) == 0 ? SUCCESS : OPERATING_SYSTEM;
}

int nvmlDeviceGetMemoryLimits_v1(device d, struct limits *l) {
	char path[512];
	int status = limits_file(d, l, path);
	if (status != SUCCESS) return status;
	FILE *file = fopen(path, "r");
	if (!file) return NOT_FOUND;
	status = fscanf(file, "%llu %llu", &l->soft, &l->hard) == 2 ? SUCCESS : NOT_FOUND;
	fclose(file);
	return status;
}
