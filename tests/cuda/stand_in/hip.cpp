// The calls that stepwatch makes on ROCm, under HIP's names, which take the same arguments.
#include <cuda_runtime_api.h>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

cudaError_t hipSetDevice(int device) { return cudaSetDevice(device); }
cudaError_t hipThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return cudaThreadExchangeStreamCaptureMode(mode);
}
cudaError_t hipEventQuery(cudaEvent_t event) { return cudaEventQuery(event); }
cudaError_t hipEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return cudaEventElapsedTime(milliseconds, start, end);
}
cudaError_t hipStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithFlags(stream, flags);
}
cudaError_t hipGetLastError() { return cudaGetLastError(); }
const char* hipGetErrorString(cudaError_t error) { return cudaGetErrorString(error); }
}
// NOLINTEND(readability-identifier-naming)
