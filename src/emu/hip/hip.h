// libamdhip64.so: HIP's module API over the emulated device. Names and numbers are those of
// hip_runtime_api.h, which the build does not need.
#ifndef HEDDLE_EMU_HIP_H
#define HEDDLE_EMU_HIP_H

#include "../amdgpu/amdgpu.h"

// clang-format off
#define HIP_ERRORS(E)                                                                                        \
    E(hipSuccess, 0, "no error")                                                                             \
    E(hipErrorInvalidValue, 1, "invalid argument")                                                           \
    E(hipErrorOutOfMemory, 2, "out of memory")                                                               \
    E(hipErrorInvalidConfiguration, 9, "invalid configuration argument")                                     \
    E(hipErrorInvalidMemcpyDirection, 21, "invalid copy direction")                                          \
    E(hipErrorNoDevice, 100, "no device is detected")                                                        \
    E(hipErrorInvalidDevice, 101, "invalid device ordinal")                                                  \
    E(hipErrorInvalidImage, 200, "the kernel image is invalid")                                              \
    E(hipErrorInvalidContext, 201, "invalid device context")                                                 \
    E(hipErrorNoBinaryForGpu, 209, "no kernel image is available for the device")                            \
    E(hipErrorFileNotFound, 301, "file not found")                                                           \
    E(hipErrorInvalidHandle, 400, "invalid resource handle")                                                 \
    E(hipErrorIllegalState, 401, "the operation cannot be performed in the present state")                   \
    E(hipErrorNotFound, 500, "named symbol not found")                                                       \
    E(hipErrorIllegalAddress, 700, "an illegal memory access was encountered")                               \
    E(hipErrorLaunchOutOfResources, 701, "too many resources requested for launch")                          \
    E(hipErrorLaunchTimeOut, 702, "the launch timed out")                                                    \
    E(hipErrorAssert, 710, "device-side assert triggered")                                                   \
    E(hipErrorLaunchFailure, 719, "unspecified launch failure")                                              \
    E(hipErrorCooperativeLaunchTooLarge, 720, "too many blocks in cooperative launch")                       \
    E(hipErrorNotSupported, 801, "operation not supported")                                                  \
    E(hipErrorStreamCaptureUnsupported, 900, "operation not permitted when the stream is capturing")         \
    E(hipErrorStreamCaptureInvalidated, 901, "operation failed due to an earlier error during capture")      \
    E(hipErrorStreamCaptureUnmatched, 903, "the capture was not begun in this stream")                       \
    E(hipErrorStreamCaptureImplicit, 906, "the default stream would depend on a capturing stream")
// clang-format on

#define HIP_ERROR_NUMBER(name, number, text) name = number,
typedef enum { HIP_ERRORS(HIP_ERROR_NUMBER) } HipError;

#define EXPORTED __attribute__((visibility("default")))
#define HIP_API EXPORTED HipError

// Takes the lock, and returns the current device's GPU: NULL if HEDDLE_EMU_TARGET names none of AMD's.
const AmdGpu *hip_enter(void);
// Both remember a failure for hipGetLastError.
HipError hip_error(HipError error);
HipError hip_result(Status status);
HIP_API hipDeviceSynchronize(void);

static inline void hip_leave(const AmdGpu *const *gpu UNUSED) {
    emu_unlock();
}

// Opens a call: holds the lock until it returns, and declares `gpu`.
#define ENTER()                                                                \
    __attribute__((cleanup(hip_leave))) const AmdGpu *const gpu = hip_enter(); \
    if (!gpu || emu_sticky_fault()) return gpu ? hip_result(emu_sticky_fault()) : hip_error(hipErrorNoDevice)

#define REQUIRE(condition, error) \
    if (!(condition)) return hip_error(error)

#define TRY(call)                            \
    do {                                     \
        Status tried = (call);               \
        if (tried) return hip_result(tried); \
    } while (0)

#endif
