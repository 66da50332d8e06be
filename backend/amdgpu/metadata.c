// Reads each entry's registers and spills from the metadata that LLVM writes for the runtime (AMDGPUUsage,
// "Code Object V3 and Above Metadata"). Assembly holds it as YAML, and an object as MessagePack in a note.
#include "amdgpu.h"

#include <elf.h>
#include <llvm-c/Object.h>
#include <msgpack.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

enum { NOTE_ALIGNMENT = 4 };

// ---- Loading either form as a YAML document

static bool load_from_assembly(Text assembly, yaml_document_t *document) {
    static const char opening[] = "\n\t.amdgpu_metadata\n";
    const char *start = strstr(text_string(&assembly), opening);
    yaml_parser_t parser;
    if (!start || !yaml_parser_initialize(&parser)) return false;
    start += strlen(opening);
    yaml_parser_set_input_string(&parser, (const yaml_char_t *)start, strlen(start));
    bool loaded = yaml_parser_load(&parser, document);
    yaml_parser_delete(&parser);
    return loaded;
}

// Returns the new node. Only strings and counts keep their values.
static int add_node(Arena *arena, yaml_document_t *document, msgpack_object x) {
    if (x.type == MSGPACK_OBJECT_MAP) {
        int mapping = yaml_document_add_mapping(document, NULL, YAML_ANY_MAPPING_STYLE);
        for (uint32_t i = 0; i < x.via.map.size; i++)
            yaml_document_append_mapping_pair(document, mapping,
                                              add_node(arena, document, x.via.map.ptr[i].key),
                                              add_node(arena, document, x.via.map.ptr[i].val));
        return mapping;
    }
    if (x.type == MSGPACK_OBJECT_ARRAY) {
        int sequence = yaml_document_add_sequence(document, NULL, YAML_ANY_SEQUENCE_STYLE);
        for (uint32_t i = 0; i < x.via.array.size; i++)
            yaml_document_append_sequence_item(document, sequence,
                                               add_node(arena, document, x.via.array.ptr[i]));
        return sequence;
    }
    const char *text = "";
    if (x.type == MSGPACK_OBJECT_STR) text = arena_strndup(arena, x.via.str.ptr, x.via.str.size);
    if (x.type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        text = arena_printf(arena, "%llu", (unsigned long long)x.via.u64);
    int scalar =
        yaml_document_add_scalar(document, NULL, (const yaml_char_t *)text, -1, YAML_ANY_SCALAR_STYLE);
    return scalar ? scalar : add_node(arena, document, (msgpack_object){0}); // libyaml takes only UTF-8
}

static bool load_from_note(Arena *arena, const char *note, size_t bytes, yaml_document_t *document) {
    Elf64_Nhdr header;
    if (bytes < sizeof header) return false;
    memcpy(&header, note, sizeof header);
    size_t start = sizeof header + (size_t)round_up(header.n_namesz, NOTE_ALIGNMENT);
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    bool loaded = msgpack_unpack_next(&unpacked, note, bytes, &start) == MSGPACK_UNPACK_SUCCESS &&
                  yaml_document_initialize(document, NULL, NULL, NULL, true, true);
    if (loaded) add_node(arena, document, unpacked.data);
    msgpack_unpacked_destroy(&unpacked);
    return loaded;
}

static bool load_from_object(Arena *arena, Text object, yaml_document_t *document) {
    char *message;
    LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRange(object.data, object.length, "", false);
    LLVMBinaryRef binary = LLVMCreateBinary(buffer, NULL, &message);
    if (!binary) internal_error("LLVM: %s", message);
    LLVMSectionIteratorRef section = LLVMObjectFileCopySectionIterator(binary);
    bool loaded = false;
    for (; !loaded && !LLVMObjectFileIsSectionIteratorAtEnd(binary, section);
         LLVMMoveToNextSection(section)) {
        const char *name = LLVMGetSectionName(section);
        loaded =
            name && strcmp(name, ".note") == 0 &&
            load_from_note(arena, LLVMGetSectionContents(section), LLVMGetSectionSize(section), document);
    }
    LLVMDisposeSectionIterator(section);
    LLVMDisposeBinary(binary);
    LLVMDisposeMemoryBuffer(buffer);
    return loaded;
}

// ---- Looking up

static yaml_node_t *field(yaml_document_t *document, const yaml_node_t *mapping, const char *key,
                          yaml_node_type_t type) {
    bool is_mapping = mapping && mapping->type == YAML_MAPPING_NODE;
    for (yaml_node_pair_t *pair = is_mapping ? mapping->data.mapping.pairs.start : NULL;
         pair && pair < mapping->data.mapping.pairs.top; pair++) {
        yaml_node_t *name = yaml_document_get_node(document, pair->key),
                    *value = yaml_document_get_node(document, pair->value);
        if (name->type == YAML_SCALAR_NODE && strcmp((const char *)name->data.scalar.value, key) == 0 &&
            value->type == type)
            return value;
    }
    internal_error("AMD's metadata lacks %s", key);
}

static const char *text_field(yaml_document_t *document, const yaml_node_t *mapping, const char *key) {
    return (const char *)field(document, mapping, key, YAML_SCALAR_NODE)->data.scalar.value;
}

static int count_field(yaml_document_t *document, const yaml_node_t *mapping, const char *key) {
    const char *text = text_field(document, mapping, key);
    char *end;
    int count = (int)strtol(text, &end, 10);
    if (end == text || *end) internal_error("%s in AMD's metadata is '%s', and no count", key, text);
    return count;
}

static const yaml_node_t *kernel_with_symbol(yaml_document_t *document, const char *symbol) {
    const yaml_node_t *kernels =
        field(document, yaml_document_get_root_node(document), "amdhsa.kernels", YAML_SEQUENCE_NODE);
    for (int *item = kernels->data.sequence.items.start; item < kernels->data.sequence.items.top; item++) {
        const yaml_node_t *kernel = yaml_document_get_node(document, *item);
        if (strcmp(text_field(document, kernel, ".symbol"), symbol) == 0) return kernel;
    }
    internal_error("AMD's metadata lacks %s", symbol);
}

void amdgpu_measure(Arena *arena, Kernel *const *entries, int entry_count, Emitted *emitted) {
    yaml_document_t document;
    if (emitted->object.length ? !load_from_object(arena, emitted->object, &document)
                               : !load_from_assembly(emitted->assembly, &document))
        internal_error("cannot read the metadata of %s", entries[0]->name);
    emitted->usage = NEW_ARRAY(arena, Usage, entry_count);
    for (int i = 0; i < entry_count; i++) {
        const yaml_node_t *kernel =
            kernel_with_symbol(&document, arena_printf(arena, "%s.kd", entries[i]->name));
        int spilled = WORD_BYTES * count_field(&document, kernel, ".vgpr_spill_count");
        emitted->usage[i] = (Usage){count_field(&document, kernel, ".vgpr_count"), spilled, spilled};
    }
    yaml_document_delete(&document);
}
