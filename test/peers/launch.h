// What a CUDA C++ peer tells the harness, which launches the PTX itself through the driver API.
// Each peer defines `extern "C" void prepare(const Gemm *, Launch *)`, and has one kernel with one
// parameter.
#pragma once
#include <cstdint>
#include <cstring>

// D[M, N] = A[M, K] * B[K, N], in device memory.
struct Gemm {
    void *a, *b, *d;
    int32_t m, n, k;
    int32_t form; // for a peer that has several
};

struct Launch {
    uint32_t grid[3], cluster[3], threads, shared_bytes, parameter_bytes = 0;
    unsigned char parameter[4096] = {};

    template <class Parameter> void pass(const Parameter &value) {
        static_assert(sizeof value <= sizeof parameter);
        parameter_bytes = sizeof value;
        memcpy(parameter, &value, sizeof value);
    }
};
