// HIP's streams, events and graphs.
#include "hip.h"

enum { STREAM_NON_BLOCKING = 1 };

// ---- Streams

HIP_API hipStreamCreateWithFlags(Stream **stream, unsigned flags) {
    ENTER();
    REQUIRE(stream && flags <= STREAM_NON_BLOCKING, hipErrorInvalidValue);
    REQUIRE(*stream = emu_new_stream(!flags), hipErrorOutOfMemory);
    return hipSuccess;
}

HIP_API hipStreamCreate(Stream **stream) {
    return hipStreamCreateWithFlags(stream, 0);
}

HIP_API hipStreamCreateWithPriority(Stream **stream, unsigned flags, int priority UNUSED) {
    return hipStreamCreateWithFlags(stream, flags);
}

HIP_API hipStreamDestroy(Stream *stream) {
    ENTER();
    return hip_result(emu_free_stream(stream));
}

HIP_API hipStreamSynchronize(Stream *stream) {
    ENTER();
    return hip_result(emu_synchronize(emu_named_stream(stream)));
}

HIP_API hipStreamQuery(Stream *stream) {
    return hipStreamSynchronize(stream);
}

HIP_API hipLaunchHostFunc(Stream *stream, void (*call)(void *data), void *data) {
    ENTER();
    REQUIRE(call, hipErrorInvalidValue);
    return hip_result(
        emu_enqueue(emu_named_stream(stream), (Work){.kind = WORK_CALL, .call = call, .data = data}));
}

// ---- Events

HIP_API hipEventCreateWithFlags(Marker **event, unsigned flags UNUSED) {
    ENTER();
    REQUIRE(event, hipErrorInvalidValue);
    REQUIRE(*event = emu_new_marker(), hipErrorOutOfMemory);
    return hipSuccess;
}

HIP_API hipEventCreate(Marker **event) {
    return hipEventCreateWithFlags(event, 0);
}

HIP_API hipEventDestroy(Marker *event) {
    ENTER();
    return hip_result(emu_free_marker(event));
}

HIP_API hipEventRecord(Marker *event, Stream *stream) {
    ENTER();
    return hip_result(emu_record(event, emu_named_stream(stream)));
}

HIP_API hipStreamWaitEvent(Stream *stream, Marker *event, unsigned flags UNUSED) {
    ENTER();
    return hip_result(emu_await(emu_named_stream(stream), event));
}

HIP_API hipEventQuery(Marker *event) {
    ENTER();
    REQUIRE(emu_is(event, HANDLE_EVENT), hipErrorInvalidHandle);
    return hipSuccess;
}

HIP_API hipEventSynchronize(Marker *event) {
    return hipEventQuery(event);
}

// The emulator's time says nothing of a GPU's, so no time passes.
HIP_API hipEventElapsedTime(float *milliseconds, Marker *start, Marker *stop) {
    ENTER();
    REQUIRE(milliseconds, hipErrorInvalidValue);
    REQUIRE(emu_is(start, HANDLE_EVENT) && emu_is(stop, HANDLE_EVENT), hipErrorInvalidHandle);
    *milliseconds = 0;
    return hipSuccess;
}

// ---- Graphs

HIP_API hipStreamBeginCapture(Stream *stream, unsigned mode) {
    ENTER();
    return hip_result(emu_begin_capture(emu_named_stream(stream), mode));
}

HIP_API hipThreadExchangeStreamCaptureMode(int *mode) {
    ENTER();
    return hip_result(emu_exchange_capture_mode(mode));
}

HIP_API hipStreamEndCapture(Stream *stream, Graph **graph) {
    ENTER();
    REQUIRE(graph, hipErrorInvalidValue);
    return hip_result(emu_end_capture(emu_named_stream(stream), graph));
}

HIP_API hipStreamIsCapturing(Stream *stream, int *state) {
    ENTER();
    REQUIRE(state, hipErrorInvalidValue);
    return hip_result(emu_capture_state(emu_named_stream(stream), state));
}

HIP_API hipGraphGetNodes(const Graph *graph, const Work **nodes, size_t *count) {
    ENTER();
    REQUIRE(count, hipErrorInvalidValue);
    return hip_result(emu_graph_nodes(graph, nodes, count));
}

HIP_API hipGraphNodeGetType(const Work *node, int *type) {
    REQUIRE(node && type, hipErrorInvalidValue);
    *type = (int)node->kind;
    return hipSuccess;
}

HIP_API hipGraphInstantiateWithFlags(Graph **executable, const Graph *graph,
                                     unsigned long long flags UNUSED) {
    ENTER();
    REQUIRE(executable, hipErrorInvalidValue);
    return hip_result(emu_instantiate(graph, executable));
}

HIP_API hipGraphInstantiate(Graph **executable, const Graph *graph, void *failed_node UNUSED,
                            char *log UNUSED, size_t log_bytes UNUSED) {
    return hipGraphInstantiateWithFlags(executable, graph, 0);
}

HIP_API hipGraphLaunch(const Graph *executable, Stream *stream) {
    ENTER();
    return hip_result(emu_replay(executable, emu_named_stream(stream)));
}

HIP_API hipGraphDestroy(Graph *graph) {
    ENTER();
    return hip_result(emu_free_graph(graph, HANDLE_GRAPH));
}

HIP_API hipGraphExecDestroy(Graph *executable) {
    ENTER();
    return hip_result(emu_free_graph(executable, HANDLE_EXECUTABLE));
}
