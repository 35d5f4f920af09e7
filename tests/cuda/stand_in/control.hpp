// What tests can ask of the stand-in CUDA runtime. docs/testing-cuda.md says what it models.
#pragma once

#include <cuda_runtime_api.h>

extern "C" {

/// Starts or stops the log of calls.
void stand_in_log_calls(bool on);
/// Returns the log and empties it. A line has, between tabs: the thread's id and name, the call,
/// the thread's device, the stream, and a copy's direction or a kernel's name.
const char* stand_in_take_log();

/// Nothing queued on `stream` from now on runs until `stand_in_release`.
void stand_in_hold(cudaStream_t stream);
void stand_in_release();
/// Queues a kernel that touches a bad address. From when it runs, every call fails.
void stand_in_queue_fault(cudaStream_t stream);

/// While on, cudaEventQuery and cudaEventElapsedTime do not return, as under a stuck driver.
void stand_in_block_queries(bool on);
/// While on, a thread's own capture mode counts for nothing, as in HIP before 2026.
void stand_in_ignore_relaxed_mode(bool on);
/// While on, a kernel that the stand-in cannot compute does nothing. Otherwise its launch fails.
void stand_in_skip_unknown_kernels(bool on);
/// The rate of both copy engines.
void stand_in_set_copy_rate(double bytes_per_s);

/// Releases all, and puts every control back. A fault stays, as it would on a real device.
void stand_in_reset();
}
