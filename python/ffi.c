// `heddle_launch` in the calling convention of TVM's FFI, which turns PyTorch's tensors into DLPack's structs
// without running any Python. Only its headers are needed here.
#include <heddle.h>

#include <stdbool.h>
#include <tvm/ffi/c_api.h>

// The arguments before the kernel's own. The device is -1 for the host, and the workspace a tensor or None.
enum { KERNEL, DEVICE, STREAM, MAX_UNITS, WORKSPACE, OWN };

static const char *element_of(DLDataType type) {
    static const char *const by_width[][4] = {
        [kDLInt] = {"i8", "i16", "i32", "i64"},
        [kDLUInt] = {"u8", "u16", "u32", "u64"},
        [kDLFloat] = {NULL, "f16", "f32", "f64"},
        [kDLBfloat] = {NULL, "bf16"},
        [kDLBool] = {"bool"},
        [kDLFloat8_e4m3fn] = {"f8e4m3"},
        [kDLFloat8_e4m3fnuz] = {"f8e4m3fnuz"},
        [kDLFloat8_e5m2] = {"f8e5m2"},
        [kDLFloat8_e5m2fnuz] = {"f8e5m2fnuz"},
        [kDLFloat8_e8m0fnu] = {"f8e8m0"},
    };
    if (type.code == kDLFloat4_e2m1fn && type.lanes == 2) return "f4e2m1";
    for (int i = 0; i < 4 && type.code < sizeof by_width / sizeof *by_width; i++)
        if (type.bits == 8 << i && type.lanes == 1) return by_width[type.code][i];
    return NULL;
}

static const DLTensor *tensor_in(const TVMFFIAny *value) {
    if (value->type_index == kTVMFFITensor) return (const DLTensor *)(value->v_obj + 1);
    return value->type_index == kTVMFFIDLTensorPtr ? value->v_ptr : NULL;
}

static bool is_on(const DLTensor *tensor, int device) {
    DLDeviceType kind = tensor->device.device_type;
    if (device < 0) return kind == kDLCPU || kind == kDLCUDAHost || kind == kDLROCMHost;
    return (kind == kDLCUDA || kind == kDLROCM) && tensor->device.device_id == device;
}

static bool convert(const TVMFFIAny *value, int device, HeddleArgument *out) {
    switch (value->type_index) {
    case kTVMFFINone: *out = (HeddleArgument){0}; return true;
    case kTVMFFIInt:
    case kTVMFFIBool: *out = (HeddleArgument){"i64", .integer = value->v_int64}; return true;
    case kTVMFFIFloat: *out = (HeddleArgument){"f64", .real = value->v_float64}; return true;
    default: break;
    }
    const DLTensor *tensor = tensor_in(value);
    if (!tensor || !tensor->ndim) return false; // With no axes it may be meant as a scalar.
    *out = (HeddleArgument){element_of(tensor->dtype), .data = (char *)tensor->data + tensor->byte_offset,
                            tensor->ndim, tensor->shape, tensor->strides};
    return out->type && is_on(tensor, device);
}

static int64_t launch(const TVMFFIAny *values, int count) {
    HeddleArgument arguments[count - OWN + 1];
    int device = (int)values[DEVICE].v_int64;
    int64_t max_units = values[MAX_UNITS].v_int64;
    if (values[MAX_UNITS].type_index != kTVMFFIInt || max_units != (int32_t)max_units)
        return -HEDDLE_WRONG_TYPE;
    for (int i = OWN; i < count; i++)
        if (!convert(&values[i], device, &arguments[i - OWN])) return -HEDDLE_WRONG_TYPE;
    const DLTensor *workspace = tensor_in(&values[WORKSPACE]);
    HeddleLaunch how = {device, (void *)(intptr_t)values[STREAM].v_int64, (int32_t)max_units,
                        workspace ? workspace->data : NULL, workspace ? (size_t)workspace->shape[0] : 0};
    HeddleStatus status =
        heddle_launch((HeddleKernel *)(intptr_t)values[KERNEL].v_int64, arguments, count - OWN, &how);
    return status == HEDDLE_NEEDS_WORKSPACE ? (int64_t)how.workspace_bytes : -(int64_t)status;
}

// The result is 0, or the bytes of workspace that the launch lacks, or a status negated.
TVM_FFI_DLL_EXPORT int heddle_ffi_launch(void *self, const TVMFFIAny *values, int32_t count,
                                         TVMFFIAny *result) {
    (void)self;
    *result = (TVMFFIAny){.type_index = kTVMFFIInt, .v_int64 = launch(values, count)};
    return 0;
}
