// Streams, events, capture and graphs.
#include "driver.h"

// A function of the API that is one call of the core.
#define FORWARD(name, parameters, valid, call) \
    API name parameters {                      \
        ENTER(NEEDS_CONTEXT, valid);           \
        return cuda_result(call);              \
    }

static Status made(const void *object) {
    return object ? STATUS_OK : STATUS_OUT_OF_MEMORY;
}

static Status known(const Marker *marker) {
    return emu_is(marker, HANDLE_EVENT) ? STATUS_OK : STATUS_INVALID_HANDLE;
}

static Status end_capture(Stream *stream, Graph **result) {
    Graph *graph = NULL;
    Status status = emu_end_capture(emu_named_stream(stream), &graph);
    if (result)
        *result = graph;
    else
        emu_free_graph(graph, HANDLE_GRAPH);
    return status;
}

enum { NON_BLOCKING = 1 };

// clang-format off
FORWARD(cuStreamCreate, (Stream **stream, unsigned flags), stream && flags <= NON_BLOCKING,
        made(*stream = emu_new_stream(!flags)))
FORWARD(cuStreamCreateWithPriority, (Stream **stream, unsigned flags, int priority UNUSED),
        stream && flags <= NON_BLOCKING, made(*stream = emu_new_stream(!flags)))
FORWARD(cuStreamDestroy_v2, (Stream *stream), true, emu_free_stream(stream))
FORWARD(cuStreamSynchronize, (Stream *stream), true, emu_synchronize(emu_named_stream(stream)))
FORWARD(cuStreamQuery, (Stream *stream), true, emu_synchronize(emu_named_stream(stream)))
FORWARD(cuStreamWaitEvent, (Stream *stream, Marker *marker, unsigned flags UNUSED), true,
        emu_await(emu_named_stream(stream), marker))
FORWARD(cuLaunchHostFunc, (Stream *stream, void (*call)(void *), void *data), call,
        emu_enqueue(emu_named_stream(stream), (Work){.kind = WORK_CALL, .call = call, .data = data}))

FORWARD(cuEventCreate, (Marker **marker, unsigned flags UNUSED), marker, made(*marker = emu_new_marker()))
FORWARD(cuEventDestroy_v2, (Marker *marker), true, emu_free_marker(marker))
FORWARD(cuEventRecord, (Marker *marker, Stream *stream), true,
        emu_record(marker, emu_named_stream(stream)))
FORWARD(cuEventRecordWithFlags, (Marker *marker, Stream *stream, unsigned flags UNUSED), true,
        emu_record(marker, emu_named_stream(stream)))
FORWARD(cuEventSynchronize, (Marker *marker), true, known(marker))
FORWARD(cuEventQuery, (Marker *marker), true, known(marker))

FORWARD(cuStreamBeginCapture_v2, (Stream *stream, unsigned mode), true,
        emu_begin_capture(emu_named_stream(stream), mode))
FORWARD(cuThreadExchangeStreamCaptureMode, (int *mode), true, emu_exchange_capture_mode(mode))
FORWARD(cuStreamEndCapture, (Stream *stream, Graph **graph), true, end_capture(stream, graph))
FORWARD(cuStreamIsCapturing, (Stream *stream, int *state), state,
        emu_capture_state(emu_named_stream(stream), state))
FORWARD(cuGraphInstantiateWithFlags, (Graph **executable, Graph *graph, uint64_t flags UNUSED), executable,
        emu_instantiate(graph, executable))
FORWARD(cuGraphInstantiate_v2,
        (Graph **executable, Graph *graph, void *node UNUSED, char *log UNUSED, size_t log_bytes UNUSED),
        executable, emu_instantiate(graph, executable))
FORWARD(cuGraphGetNodes, (Graph *graph, const Work **nodes, size_t *count), count,
        emu_graph_nodes(graph, nodes, count))
FORWARD(cuGraphLaunch, (Graph *executable, Stream *stream), true,
        emu_replay(executable, emu_named_stream(stream)))
FORWARD(cuGraphDestroy, (Graph *graph), true, emu_free_graph(graph, HANDLE_GRAPH))
FORWARD(cuGraphExecDestroy, (Graph *executable), true, emu_free_graph(executable, HANDLE_EXECUTABLE))
// clang-format on

ALSO_NAMED(cuGraphInstantiate_v2, cuGraphInstantiate);

// How long the emulator took says nothing about a GPU.
API cuEventElapsedTime_v2(float *milliseconds, Marker *start, Marker *end) {
    ENTER(NEEDS_CONTEXT, milliseconds);
    *milliseconds = 0;
    return cuda_result(known(start) ? known(start) : known(end));
}
ALSO_NAMED(cuEventElapsedTime_v2, cuEventElapsedTime);

API cuGraphNodeGetType(const Work *node, int *type) {
    ENTER(NEEDS_CONTEXT, node && type);
    *type = (int)node->kind;
    return CUDA_SUCCESS;
}
