// Compiles only if the launcher's own declarations agree with the vendor's header: cuda.h, or with -DHIP,
// HIP's.
#ifdef HIP
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#else
#include <cuda.h>
#endif

#include <type_traits>

#include "../../backend/host/runtime.h"

// Two types are passed alike if they have one size, and if they are pointers, so have what they point to.
template <class Ours, class Theirs> constexpr bool alike() {
    if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
        using Pointee = std::remove_pointer_t<Ours>;
        if constexpr (!std::is_void_v<Pointee>) return alike<Pointee, std::remove_pointer_t<Theirs>>();
    }
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
}

template <class R, class... Ours, class S, class... Theirs>
constexpr bool agree(R (*)(Ours...), S (*)(Theirs...)) {
    return alike<R, S>() && (alike<Ours, Theirs>() && ...);
}

// A header that renamed a function, as with `_v2`, would pair our symbol with another's parameters.
#define SPELLING(name) #name
#define AGREES(result, name, ...) static_assert(agree((result (*)(__VA_ARGS__)) nullptr, &name), #name);
#define KEEPS_ITS_NAME(result, name, ...) static_assert(sizeof #name == sizeof EXPANDED(name), #name);
#define EXPANDED(name) SPELLING(name)
#define SAME(name) static_assert((int)HD_##name == (int)name, #name)

#ifdef HIP
#if HIP_VERSION_MAJOR < 6 // These came later.
hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_t *, int);
hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t, HD_GRID_AND_BLOCK, unsigned, hipStream_t, void **);
#endif
HD_HIP_FUNCTIONS(AGREES)
SAME(hipDeviceAttributeMaxSharedMemoryPerBlock);
SAME(hipStreamCaptureModeRelaxed);
static_assert(HD_hipHostMallocCoherent == hipHostMallocCoherent);
SAME(hipDeviceAttributeMultiprocessorCount);
static_assert(sizeof(hipDeviceProp_t) <= HD_HIP_PROPERTIES_BYTES);
#else
HD_CUDA_FUNCTIONS(AGREES)
HD_CUDA_FUNCTIONS(KEEPS_ITS_NAME)
SAME(CUDA_ERROR_STUB_LIBRARY);
SAME(CUDA_ERROR_NO_DEVICE);
SAME(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
SAME(CUDA_ERROR_SYSTEM_NOT_READY);
SAME(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
SAME(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
SAME(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME(CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
SAME(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
SAME(CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
static_assert(sizeof(hd_attribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(hd_attribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(offsetof(hd_config, block) == offsetof(CUlaunchConfig, blockDimX));
static_assert(offsetof(hd_config, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes));
static_assert(offsetof(hd_config, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(hd_config, attributes) == offsetof(CUlaunchConfig, attrs));
static_assert(offsetof(hd_config, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
static_assert(alignof(hd_descriptor) >= alignof(CUtensorMap));
// The numbers that `host_map_type`, `host_map_swizzle` and `hd_encode` give.
static_assert(CU_TENSOR_MAP_DATA_TYPE_UINT8 == 0 && CU_TENSOR_MAP_DATA_TYPE_UINT16 == 1);
static_assert(CU_TENSOR_MAP_DATA_TYPE_UINT32 == 2 && CU_TENSOR_MAP_DATA_TYPE_UINT64 == 4);
static_assert(CU_TENSOR_MAP_SWIZZLE_32B == 1 && CU_TENSOR_MAP_SWIZZLE_64B == 2 &&
              CU_TENSOR_MAP_SWIZZLE_128B == 3);
static_assert(!CU_TENSOR_MAP_SWIZZLE_NONE && !CU_TENSOR_MAP_INTERLEAVE_NONE &&
              !CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
#endif
