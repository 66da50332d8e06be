// Finds the IR in what hipModuleLoadData is given, and has LLVM parse and verify it.
#include "decoder.h"

#include <elf.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/IRReader.h>
#include <string.h>

static const char bundle_magic[] = "__CLANG_OFFLOAD_BUNDLE__";
static const char data_layout[] =
    "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-"
    "p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-"
    "v2048:2048-n32:64-S32-A5-G1-ni:7:8:9";

typedef struct Image {
    const char *data;
    size_t bytes;
} Image;

static ImageStatus reject(ImageStatus status, const char *why) {
    fprintf(stderr, "heddle-emu: cannot load the module: %.*s\n", (int)strcspn(why, "\n"), why);
    return status;
}

static bool starts_with(Image image, const char *magic) {
    return image.bytes >= strlen(magic) && strncmp(image.data, magic, strlen(magic)) == 0;
}

static bool holds(Image image, uint64_t offset, uint64_t bytes) {
    return offset <= image.bytes && bytes <= image.bytes - offset;
}

static bool read_at(Image image, uint64_t offset, void *into, size_t bytes) {
    return holds(image, offset, bytes) && memcpy(into, image.data + offset, bytes);
}

// ---- Containers

// A bundle lists each entry's offset, size and name, which ends in the GPU and perhaps its features.
static ImageStatus open_bundle(Image *image, const AmdGpu *gpu) {
    uint64_t at = strlen(bundle_magic) + 8, count = 0, entry[3];
    read_at(*image, at - 8, &count, 8);
    for (; count; count--, at += sizeof entry + entry[2]) {
        if (!read_at(*image, at, entry, sizeof entry) || !holds(*image, at + sizeof entry, entry[2]) ||
            !holds(*image, entry[0], entry[1]))
            return reject(IMAGE_INVALID, "the bundle is cut short");
        if (!memmem(image->data + at + sizeof entry, entry[2], gpu->gpu.name, strlen(gpu->gpu.name)))
            continue;
        *image = (Image){image->data + entry[0], entry[1]};
        return IMAGE_LOADED;
    }
    return reject(IMAGE_FOR_OTHER_GPU, "the bundle has no code for this GPU");
}

static ImageStatus open_code_object(Image *image, const AmdGpu *gpu) {
    static const char wanted[] = ".llvmbc";
    Elf64_Ehdr header;
    Elf64_Shdr names, section;
    if (!read_at(*image, 0, &header, sizeof header) || header.e_machine != EM_AMDGPU)
        return reject(IMAGE_INVALID, "it is not an AMDGPU code object");
    if ((int)(header.e_flags & 0xFF) != gpu->elf_machine)
        return reject(IMAGE_FOR_OTHER_GPU, "the code object is for another GPU");
    bool whole = read_at(*image, header.e_shoff + header.e_shstrndx * sizeof names, &names, sizeof names);
    for (size_t i = 0; whole && i < header.e_shnum; i++) {
        char name[sizeof wanted];
        whole = read_at(*image, header.e_shoff + i * sizeof section, &section, sizeof section);
        if (!whole || section.sh_name + sizeof name > names.sh_size) continue;
        if (!read_at(*image, names.sh_offset + section.sh_name, name, sizeof name) ||
            memcmp(name, wanted, sizeof name) != 0)
            continue;
        if (!(whole = holds(*image, section.sh_offset, section.sh_size))) break;
        *image = (Image){image->data + section.sh_offset, section.sh_size};
        return IMAGE_LOADED;
    }
    return reject(IMAGE_INVALID, whole ? "the code object has no .llvmbc section, and only IR can be emulated"
                                       : "the code object is cut short");
}

// ---- IR

// LLVM's own handler would end the process.
static void report_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *context UNUSED) {
    char *text = LLVMGetDiagInfoDescription(diagnostic);
    if (LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError) reject(IMAGE_INVALID, text);
    LLVMDisposeMessage(text);
}

static LLVMModuleRef parse(LLVMContextRef context, Image image, bool is_bitcode) {
    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRange(image.data, image.bytes, "module", false);
    LLVMModuleRef ir = NULL;
    char *message = NULL;
    bool failed = is_bitcode ? LLVMParseBitcodeInContext2(context, buffer, &ir)
                             : LLVMParseIRInContext2(context, buffer, &ir, &message);
    LLVMDisposeMemoryBuffer(buffer);
    if (!failed) failed = LLVMVerifyModule(ir, LLVMReturnStatusAction, &message);
    if (failed && message) reject(IMAGE_INVALID, message);
    LLVMDisposeMessage(message);
    return failed ? NULL : ir;
}

static uint64_t code_object_version(LLVMModuleRef ir) {
    enum { LLVM_DEFAULT = 600 };
    static const char key[] = "amdhsa_code_object_version";
    LLVMMetadataRef flag = LLVMGetModuleFlag(ir, key, sizeof key - 1);
    LLVMValueRef node = flag ? LLVMMetadataAsValue(LLVMGetModuleContext(ir), flag) : NULL, number = NULL;
    if (node && LLVMIsAValueAsMetadata(node)) LLVMGetMDNodeOperands(node, &number);
    return (number && LLVMIsAConstantInt(number) ? LLVMConstIntGetZExtValue(number) : LLVM_DEFAULT) / 100;
}

// The lines of bitcode are those that llvm-dis would print.
static ImageStatus decode(Decoder *d, const char *text) {
    const char *triple = LLVMGetTarget(d->ir); // Later LLVMs write "amdgpu9.42" and the like.
    if (strncmp(triple, "amdgcn", 6) != 0 && strncmp(triple, "amdgpu", 6) != 0)
        return reject(IMAGE_INVALID, "its target triple is not amdgcn");
    if (emu_driver_version(USUAL_ROCM) <= DRIVER_VERSION(6, 1) && code_object_version(d->ir) > 5)
        return reject(IMAGE_INVALID, "ROCm through 6.1 knows no code object version after 5");
    char *printed = text ? NULL : LLVMPrintModuleToString(d->ir);
    d->layout = LLVMCreateTargetData(data_layout);
    ImageStatus status = decode_module(d, text ? text : printed);
    LLVMDisposeTargetData(d->layout);
    LLVMDisposeMessage(printed);
    return status;
}

ImageStatus amd_load(Module *module, const AmdGpu *gpu, const char *data, size_t bytes) {
    Image image = {data, bytes};
    ImageStatus status = starts_with(image, bundle_magic) ? open_bundle(&image, gpu) : IMAGE_LOADED;
    if (!status && starts_with(image, ELFMAG)) status = open_code_object(&image, gpu);
    if (status) return status;
    bool is_bitcode = starts_with(image, "BC\xC0\xDE");
    if (is_bitcode && image.bytes == SIZE_MAX)
        return reject(IMAGE_INVALID, "bare bitcode does not say where it ends");

    Decoder d = {.module = module, .gpu = gpu};
    if (!is_bitcode) {
        image.bytes = image.bytes == SIZE_MAX ? strlen(image.data) : strnlen(image.data, image.bytes);
        image.data = respell_later_ir(&d.arena, arena_strndup(&d.arena, image.data, image.bytes));
        image.bytes = strlen(image.data);
    }
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(context, report_diagnostic, NULL);
    d.ir = parse(context, image, is_bitcode);
    status = d.ir ? decode(&d, is_bitcode ? NULL : image.data) : IMAGE_INVALID;
    LLVMContextDispose(context);
    arena_free(&d.arena);
    return status;
}
