// A CUDA driver that does nothing, and says that it is an sm_90 GPU; IDLE_MAJOR gives it another major
// version, and IDLE_INIT is the status of cuInit. It ignores the arguments that it does not name, which the C
// calling conventions allow.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static unsigned last_blocks;

#define DOES_NOTHING(name) \
    int name(void) {       \
        return 0;          \
    }
#define ANSWERS(name, type, value) \
    int name(type *answer) {       \
        *answer = value;           \
        return 0;                  \
    }

DOES_NOTHING(cuCtxSetCurrent)
DOES_NOTHING(cuDevicePrimaryCtxRetain)
DOES_NOTHING(cuCtxSynchronize)
DOES_NOTHING(cuFuncSetAttribute)
DOES_NOTHING(cuTensorMapEncodeTiled)
DOES_NOTHING(cuMemFree_v2)
DOES_NOTHING(cuMemcpyHtoD_v2)
DOES_NOTHING(cuMemcpyDtoH_v2)
DOES_NOTHING(cuMemsetD8Async)
DOES_NOTHING(cuEventRecord)
ANSWERS(cuCtxGetCurrent, void *, &last_blocks)
ANSWERS(cuCtxGetDevice, int, 0)
ANSWERS(cuDeviceGet, int, 0)
ANSWERS(cuDriverGetVersion, int, 13000)
ANSWERS(cuModuleLoadData, void *, &last_blocks)
ANSWERS(cuModuleGetFunction, void *, &last_blocks)
ANSWERS(cuOccupancyMaxActiveBlocksPerMultiprocessor, int, 1)
ANSWERS(cuOccupancyMaxActiveClusters, int, 64)
ANSWERS(cuMemAlloc_v2, uint64_t, 1 << 20)
ANSWERS(cuEventCreate, void *, &last_blocks)
ANSWERS(cuEventElapsedTime, float, last_blocks % 2 ? 0.002F : 0.001F)

// Only Triton's launcher asks for these.
DOES_NOTHING(cuCtxGetLimit)
DOES_NOTHING(cuCtxSetLimit)
DOES_NOTHING(cuFuncSetCacheConfig)
DOES_NOTHING(cuGetErrorString)
DOES_NOTHING(cuModuleUnload)
DOES_NOTHING(cuPointerGetAttribute)
DOES_NOTHING(cuStreamIsCapturing)
DOES_NOTHING(cuTensorMapEncodeIm2col)
ANSWERS(cuFuncGetAttribute, int, 1024)

int cuInit(void) {
    const char *status = getenv("IDLE_INIT");
    return status ? (int)strtol(status, NULL, 10) : 0;
}

int cuDeviceGetName(char *name, int bytes) {
    snprintf(name, (size_t)bytes, "an idle GPU");
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute) {
    enum { UNITS = 16, MAJOR = 75, SHARED_BYTES = 97 };
    const char *major = getenv("IDLE_MAJOR");
    *value = attribute == UNITS ? 132 : attribute == SHARED_BYTES ? 227 << 10 : 0;
    if (attribute == MAJOR) *value = major ? *major - '0' : 9;
    return 0;
}

int cuLaunchKernel(void *function, unsigned blocks) {
    last_blocks = blocks;
    return !function;
}

// The configuration starts with the grid's width.
int cuLaunchKernelEx(const unsigned *configuration, void *function) {
    return cuLaunchKernel(function, *configuration);
}
