// The CUDA driver API over the emulator. The types and numbers are the API's, restated so that building
// needs no toolkit.
#ifndef HEDDLE_EMU_CUDA_DRIVER_H
#define HEDDLE_EMU_CUDA_DRIVER_H

#include "../core/device.h"

// clang-format off
#define CUDA_RESULTS(RESULT)                                                                                 \
    RESULT(SUCCESS, 0, "no error")                                                                           \
    RESULT(ERROR_INVALID_VALUE, 1, "invalid argument")                                                       \
    RESULT(ERROR_OUT_OF_MEMORY, 2, "out of memory")                                                          \
    RESULT(ERROR_NOT_INITIALIZED, 3, "initialization error")                                                 \
    RESULT(ERROR_NO_DEVICE, 100, "no CUDA-capable device is detected")                                       \
    RESULT(ERROR_INVALID_DEVICE, 101, "invalid device ordinal")                                              \
    RESULT(ERROR_INVALID_CONTEXT, 201, "invalid device context")                                             \
    RESULT(ERROR_NO_BINARY_FOR_GPU, 209, "no kernel image is available for execution on the device")        \
    RESULT(ERROR_INVALID_PTX, 218, "a PTX JIT compilation failed")                                           \
    RESULT(ERROR_UNSUPPORTED_PTX_VERSION, 222, "the PTX was compiled with an unsupported toolchain")         \
    RESULT(ERROR_FILE_NOT_FOUND, 301, "file not found")                                                      \
    RESULT(ERROR_INVALID_HANDLE, 400, "invalid resource handle")                                             \
    RESULT(ERROR_ILLEGAL_STATE, 401, "the operation cannot be performed in the present state")              \
    RESULT(ERROR_NOT_FOUND, 500, "named symbol not found")                                                   \
    RESULT(ERROR_ILLEGAL_ADDRESS, 700, "an illegal memory access was encountered")                           \
    RESULT(ERROR_LAUNCH_OUT_OF_RESOURCES, 701, "too many resources requested for launch")                    \
    RESULT(ERROR_LAUNCH_TIMEOUT, 702, "the launch timed out and was terminated")                             \
    RESULT(ERROR_ASSERT, 710, "device-side assert triggered")                                                \
    RESULT(ERROR_ILLEGAL_INSTRUCTION, 715, "an illegal instruction was encountered")                         \
    RESULT(ERROR_MISALIGNED_ADDRESS, 716, "misaligned address")                                              \
    RESULT(ERROR_LAUNCH_FAILED, 719, "unspecified launch failure")                                           \
    RESULT(ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, 720, "too many blocks in cooperative launch")                 \
    RESULT(ERROR_NOT_SUPPORTED, 801, "operation not supported")                                              \
    RESULT(ERROR_STREAM_CAPTURE_UNSUPPORTED, 900, "operation not permitted when stream is capturing")        \
    RESULT(ERROR_STREAM_CAPTURE_INVALIDATED, 901, "operation failed due to a previous error during capture") \
    RESULT(ERROR_STREAM_CAPTURE_UNMATCHED, 903, "the capture was not ended in the stream that began it")     \
    RESULT(ERROR_STREAM_CAPTURE_IMPLICIT, 906, "the legacy stream would depend on a capturing stream")       \
    RESULT(ERROR_INVALID_CLUSTER_SIZE, 912, "the cluster size is not valid")

#define AS_ENUMERATOR(name, number, text) CUDA_##name = (number),
typedef enum { CUDA_RESULTS(AS_ENUMERATOR) } Result;
// clang-format on

enum { USUAL_CUDA = DRIVER_VERSION(13, 0) };

typedef uint64_t DeviceAddress;

#define API __attribute__((visibility("default"))) Result
#define ALSO_NAMED(name, other) \
    extern __typeof__(name) other __attribute__((alias(#name), visibility("default")))

typedef enum { NEEDS_INIT, NEEDS_CONTEXT } Needs;

Result cuda_enter(Needs needs); // takes the lock, whatever it returns
void cuda_leave(const Result *entered);

// Opens a function of the API: holds the lock until it returns, and refuses the call unless `valid`.
#define ENTER(needs, valid)                                                        \
    __attribute__((cleanup(cuda_leave))) const Result entered = cuda_enter(needs); \
    if (entered || !(valid)) return entered ? entered : CUDA_ERROR_INVALID_VALUE

#define ENTER_HANDLE(handle, kind, valid) \
    ENTER(NEEDS_CONTEXT, valid);          \
    if (!emu_is(handle, kind)) return CUDA_ERROR_INVALID_HANDLE

#define ENTER_DEVICE(device, valid) \
    ENTER(NEEDS_INIT, valid);       \
    if ((device) < 0 || (device) >= cuda_device_count()) return CUDA_ERROR_INVALID_DEVICE

void *cuda_context_of(Owner owner);
Result cuda_result(Status status);
int cuda_device_count(void); // 0 before cuInit
const Gpu *cuda_gpu(void);   // of the current context

#endif
