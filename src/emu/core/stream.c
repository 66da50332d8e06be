// Streams, events and graphs. Work runs as it is enqueued, which is one of the orders that streams allow; a
// capture records it instead, in that same order.
#include "device.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { CAPTURE_RELAXED = 2 }; // the last of the modes

struct Graph {
    Arena arena;
    VEC(Work) work;
    Stream *origin; // while it is being captured
    pthread_t thread;
    bool invalidated, relaxed;
};

struct Stream {
    Graph *capture;
    bool blocking;   // synchronizes with the default stream
    uint64_t thread; // whose default stream it is, or 0
    Stream *next;
};

struct Marker {
    Graph *capture;
};

static struct {
    Stream *streams;
    uint64_t thread_count;
    Status fault;
    bool fault_is_sticky;
} state;

static _Thread_local struct {
    uint64_t number;
    int capture_mode;
} thread;

// ---- Doing work

// The bytes behind an address, and their `defined` bits if they have any. NULL if the range is not valid.
static uint8_t *locate(uint64_t address, uint64_t bytes, Side side, uint8_t **defined) {
    const Region *region = emu_find_region(address);
    *defined = NULL;
    if (!region) {
        bool strays = side == SIDE_DEVICE || (side == SIDE_EITHER && emu_is_device_address(address));
        return strays ? NULL : (uint8_t *)(uintptr_t)address;
    }
    uint64_t offset = address - region->base;
    if (bytes > region->bytes - offset || (side == SIDE_HOST && !region->on_host)) return NULL;
    if (region->defined) *defined = region->defined + offset;
    return region->data + offset;
}

// Checks a copy or a fill, and does it if `for_real`.
static Status transfer(const Work *work, bool for_real) {
    if (!work->bytes) return STATUS_OK;
    uint8_t *to_defined, *from_defined = NULL;
    uint8_t *to = locate(work->to, work->bytes, work->to_side, &to_defined);
    const uint8_t *from =
        work->kind == WORK_COPY ? locate(work->from, work->bytes, work->from_side, &from_defined) : NULL;
    if (!to || (work->kind == WORK_COPY ? !from : work->to % (uint64_t)work->pattern_bytes != 0))
        return STATUS_INVALID_VALUE;
    if (!for_real) return STATUS_OK;
    if (from)
        memmove(to, from, work->bytes);
    else if (work->pattern_bytes == 1)
        memset(to, (int)work->pattern, work->bytes);
    else
        for (uint64_t at = 0; at < work->bytes; at += (uint64_t)work->pattern_bytes)
            memcpy(to + at, &work->pattern, (size_t)work->pattern_bytes);
    if (to_defined && from_defined)
        memmove(to_defined, from_defined, work->bytes);
    else if (to_defined)
        memset(to_defined, 0xFF, work->bytes);
    return STATUS_OK;
}

static Status perform(const Work *work) {
    if (work->kind == WORK_CALL) {
        work->call(work->data);
        return STATUS_OK;
    }
    if (work->kind != WORK_LAUNCH) return transfer(work, true);
    if (!emu_is(work->kernel, HANDLE_KERNEL)) return STATUS_INVALID_HANDLE;
    Status status = emu_run(work->kernel, &work->shape, work->params);
    if (!status) return STATUS_OK;
    state.fault_is_sticky = emu_is_strict();
    return state.fault = status;
}

Status emu_sticky_fault(void) {
    return state.fault_is_sticky ? state.fault : STATUS_OK;
}

void heddle_emu_recover(void) {
    emu_lock();
    state.fault = STATUS_OK;
    emu_unlock();
}

static void add_work(Graph *graph, Work work) {
    if (work.kind == WORK_LAUNCH)
        work.params = arena_copy(&graph->arena, work.params, (size_t)work.kernel->param_bytes);
    VEC_PUSH(&graph->arena, &graph->work, work);
}

static bool is_current(const Stream *stream) {
    return emu_owner(stream).context == emu_acting_for().context;
}

// The default stream waits for every blocking one of its context, which a capture cannot express.
static Status check_stream(const Stream *stream) {
    if (stream && !emu_is(stream, HANDLE_STREAM)) return STATUS_INVALID_HANDLE;
    if (stream)
        return stream->capture && stream->capture->invalidated ? STATUS_CAPTURE_INVALIDATED : STATUS_OK;
    for (Stream *other = state.streams; other; other = other->next) {
        if (!other->capture || !other->blocking || !is_current(other)) continue;
        other->capture->invalidated = true;
        return STATUS_CAPTURE_IMPLICIT;
    }
    return STATUS_OK;
}

Status emu_enqueue(Stream *stream, Work work) {
    Status status = check_stream(stream);
    if (!status && (work.kind == WORK_COPY || work.kind == WORK_FILL)) status = transfer(&work, false);
    if (status) return status;
    if (!stream || !stream->capture || work.shape.escapes_capture) return perform(&work);
    add_work(stream->capture, work);
    return STATUS_OK;
}

// Finds the block of parameters that `extra` describes. Returns false if it is malformed or too short.
static bool find_packed(const Kernel *kernel, void *const *extra, uintptr_t end, const char **packed) {
    enum { BUFFER_POINTER = 1, BUFFER_SIZE = 2 };
    size_t bytes = 0;
    for (; extra && (uintptr_t)extra[0] != end; extra += 2) {
        if ((uintptr_t)extra[0] == BUFFER_POINTER)
            *packed = extra[1];
        else if ((uintptr_t)extra[0] == BUFFER_SIZE && extra[1])
            bytes = *(const size_t *)extra[1];
        else
            return false;
    }
    return !kernel->param_bytes || (*packed && bytes >= (size_t)kernel->param_bytes);
}

Status emu_enqueue_launch(Stream *stream, const Kernel *kernel, LaunchShape shape, void *const *each,
                          void *const *extra, uintptr_t end) {
    if (!emu_is(kernel, HANDLE_KERNEL)) return STATUS_INVALID_HANDLE;
    if (emu_owner(kernel).context != emu_owner(stream).context) {
        fprintf(stderr,
                "heddle-emu: cannot launch '%s': it and the stream belong to different devices or contexts\n",
                kernel->name);
        return STATUS_INVALID_HANDLE;
    }
    const char *packed = NULL;
    if (each ? extra != NULL : !find_packed(kernel, extra, end, &packed)) return STATUS_INVALID_VALUE;
    Status status = emu_check_shape(kernel, &shape);
    if (status) return status;
    char *params = calloc((size_t)kernel->param_bytes + 1, 1);
    if (!params) return STATUS_OUT_OF_MEMORY;
    for (int i = 0; i < kernel->params.count && !status; i++) {
        Param param = kernel->params.items[i];
        const void *value = each ? each[i] : packed + param.offset;
        if (value)
            memcpy(params + param.offset, value, (size_t)param.bytes);
        else
            status = STATUS_INVALID_VALUE;
    }
    if (!status)
        status = emu_enqueue(stream,
                             (Work){.kind = WORK_LAUNCH, .kernel = kernel, .shape = shape, .params = params});
    free(params);
    return status;
}

Status emu_synchronize(Stream *stream) {
    Status status = check_stream(stream);
    if (status) return status;
    if (stream && stream->capture) {
        stream->capture->invalidated = true;
        return STATUS_CAPTURE_UNSUPPORTED;
    }
    status = state.fault;
    state.fault = emu_sticky_fault();
    return status;
}

Status emu_synchronize_device(void) {
    Status status = emu_refuse_in_capture();
    return status ? status : emu_synchronize(NULL);
}

Status emu_exchange_capture_mode(int *mode) {
    if (!mode || *mode < 0 || *mode > CAPTURE_RELAXED) return STATUS_INVALID_VALUE;
    int old = thread.capture_mode;
    thread.capture_mode = *mode;
    *mode = old;
    return STATUS_OK;
}

Status emu_refuse_in_capture(void) {
    if (thread.capture_mode == CAPTURE_RELAXED) return STATUS_OK;
    for (Stream *stream = state.streams; stream; stream = stream->next) {
        Graph *graph = stream->capture;
        if (!graph || graph->relaxed || !pthread_equal(graph->thread, pthread_self())) continue;
        graph->invalidated = true;
        return STATUS_CAPTURE_UNSUPPORTED;
    }
    return STATUS_OK;
}

// ---- Streams and events

Stream *emu_new_stream(bool blocking) {
    Stream *stream = malloc(sizeof *stream);
    if (!stream) return NULL;
    *stream = (Stream){.blocking = blocking, .next = state.streams};
    emu_register(stream, HANDLE_STREAM);
    return state.streams = stream;
}

Stream *emu_named_stream(Stream *handle) {
    enum { LEGACY = 1, PER_THREAD = 2 };
    if ((uintptr_t)handle != PER_THREAD) return (uintptr_t)handle == LEGACY ? NULL : handle;
    if (!thread.number) thread.number = ++state.thread_count;
    Stream *own = state.streams;
    while (own && (own->thread != thread.number || !is_current(own))) own = own->next;
    if (!own && (own = emu_new_stream(true))) own->thread = thread.number;
    return own;
}

static void leave_capture(Graph *graph) {
    for (Stream *stream = state.streams; stream; stream = stream->next)
        if (stream->capture == graph) stream->capture = NULL;
    graph->origin = NULL;
}

Status emu_free_stream(Stream *stream) {
    if (!emu_is(stream, HANDLE_STREAM)) return STATUS_INVALID_HANDLE;
    Graph *graph = stream->capture;
    if (graph && graph->origin == stream) {
        leave_capture(graph);
        emu_free_graph(graph, HANDLE_GRAPH);
    }
    Stream **link = &state.streams;
    while (*link != stream) link = &(*link)->next;
    *link = stream->next;
    emu_unregister(stream);
    free(stream);
    return STATUS_OK;
}

Marker *emu_new_marker(void) {
    Marker *marker = calloc(1, sizeof *marker);
    if (marker) emu_register(marker, HANDLE_EVENT);
    return marker;
}

Status emu_free_marker(Marker *marker) {
    if (!emu_is(marker, HANDLE_EVENT)) return STATUS_INVALID_HANDLE;
    emu_unregister(marker);
    free(marker);
    return STATUS_OK;
}

Status emu_record(Marker *marker, Stream *stream) {
    Status status = emu_is(marker, HANDLE_EVENT) ? check_stream(stream) : STATUS_INVALID_HANDLE;
    if (!status && emu_owner(marker).context != emu_owner(stream).context) status = STATUS_INVALID_HANDLE;
    if (!status) marker->capture = stream ? stream->capture : NULL;
    return status;
}

// Waiting for a captured event draws the stream into the capture.
Status emu_await(Stream *stream, Marker *marker) {
    Status status = emu_is(marker, HANDLE_EVENT) ? check_stream(stream) : STATUS_INVALID_HANDLE;
    if (status || !emu_is(marker->capture, HANDLE_GRAPH) || !marker->capture->origin) return status;
    if (!stream || (stream->capture && stream->capture != marker->capture)) return STATUS_CAPTURE_UNSUPPORTED;
    stream->capture = marker->capture;
    return STATUS_OK;
}

// ---- Graphs

static Graph *new_graph(HandleKind kind) {
    Graph *graph = calloc(1, sizeof *graph);
    if (graph) emu_register(graph, kind);
    return graph;
}

Status emu_free_graph(Graph *graph, HandleKind kind) {
    if (!emu_is(graph, kind)) return STATUS_INVALID_VALUE;
    emu_unregister(graph);
    arena_free(&graph->arena);
    free(graph);
    return STATUS_OK;
}

Status emu_begin_capture(Stream *stream, unsigned mode) {
    if (mode > CAPTURE_RELAXED) return STATUS_INVALID_VALUE;
    if (!stream) return STATUS_CAPTURE_UNSUPPORTED;
    if (!emu_is(stream, HANDLE_STREAM)) return STATUS_INVALID_HANDLE;
    if (stream->capture) return STATUS_ILLEGAL_STATE;
    stream->capture = new_graph(HANDLE_GRAPH);
    if (!stream->capture) return STATUS_OUT_OF_MEMORY;
    *stream->capture =
        (Graph){.origin = stream, .thread = pthread_self(), .relaxed = mode == CAPTURE_RELAXED};
    return STATUS_OK;
}

Status emu_end_capture(Stream *stream, Graph **graph) {
    if (stream && !emu_is(stream, HANDLE_STREAM)) return STATUS_INVALID_HANDLE;
    if (!stream || !stream->capture) return STATUS_ILLEGAL_STATE;
    if (stream->capture->origin != stream) return STATUS_CAPTURE_UNMATCHED;
    *graph = stream->capture;
    leave_capture(*graph);
    if (!(*graph)->invalidated) return STATUS_OK;
    emu_free_graph(*graph, HANDLE_GRAPH);
    *graph = NULL;
    return STATUS_CAPTURE_INVALIDATED;
}

Status emu_capture_state(Stream *stream, int *capture_state) {
    if (stream && !emu_is(stream, HANDLE_STREAM)) return STATUS_INVALID_HANDLE;
    *capture_state = stream && stream->capture ? 1 + stream->capture->invalidated : 0;
    return STATUS_OK;
}

Status emu_graph_nodes(const Graph *graph, const Work **nodes, size_t *count) {
    if (!emu_is(graph, HANDLE_GRAPH)) return STATUS_INVALID_VALUE;
    size_t size = (size_t)graph->work.count;
    for (size_t i = 0; nodes && i < *count; i++) nodes[i] = i < size ? &graph->work.items[i] : NULL;
    if (!nodes || size < *count) *count = size;
    return STATUS_OK;
}

Status emu_instantiate(const Graph *graph, Graph **executable) {
    if (!emu_is(graph, HANDLE_GRAPH)) return STATUS_INVALID_VALUE;
    VEC_EACH(work, &graph->work)
        if (work->kind == WORK_LAUNCH && !emu_is(work->kernel, HANDLE_KERNEL)) return STATUS_INVALID_HANDLE;
    *executable = new_graph(HANDLE_EXECUTABLE);
    if (!*executable) return STATUS_OUT_OF_MEMORY;
    VEC_EACH(work, &graph->work) add_work(*executable, *work);
    return STATUS_OK;
}

Status emu_replay(const Graph *executable, Stream *stream) {
    if (!emu_is(executable, HANDLE_EXECUTABLE)) return STATUS_INVALID_VALUE;
    Status status = STATUS_OK;
    VEC_EACH(work, &executable->work) {
        if (work->kind == WORK_LAUNCH && !emu_is(work->kernel, HANDLE_KERNEL)) return STATUS_INVALID_HANDLE;
        if ((status = emu_enqueue(stream, *work))) break;
    }
    return status;
}
