#pragma once

// The parts of NVIDIA's C interfaces that plait uses. They are declared here, and found at run
// time, so that plait builds and starts without any of NVIDIA's software. tests/cuda/check_api.cpp
// holds these lists against NVIDIA's headers. Enumerations are ints, and every handle is a `void*`.

#include <cstddef>
#include <cstdint>

namespace plait::cuda {

using Handle = void*;
using DevicePointer = unsigned long long;  // NOLINT(google-runtime-int): as in cuda.h

/// cudnnConvolutionFwdAlgoPerf_t, and its twins for the backward passes.
struct AlgorithmRating {
  int algorithm;
  int status;
  float time;
  size_t memory;
  int determinism;
  int math;
  int reserved[3];  // NOLINT(modernize-avoid-c-arrays)
};

// clang-format off
#define PLAIT_CUDA_CONSTANTS(X) \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2) \
  X(kNotReady, CUDA_ERROR_NOT_READY, 600) \
  X(kProcessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
  X(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(kPinnedForAllDevices, CU_MEMHOSTALLOC_PORTABLE, 1) \
  X(kNonBlockingStream, CU_STREAM_NON_BLOCKING, 1) \
  X(kUntimedEvent, CU_EVENT_DISABLE_TIMING, 2) \
  X(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
  X(kBlasFloat32, CUDA_R_32F, 0) \
  X(kBlasFloat64, CUDA_R_64F, 1) \
  X(kBlasFloat16, CUDA_R_16F, 2) \
  X(kBlasBFloat16, CUDA_R_16BF, 14) \
  X(kBlasAsStored, CUBLAS_OP_N, 0) \
  X(kBlasTransposed, CUBLAS_OP_T, 1) \
  X(kBlasCompute32, CUBLAS_COMPUTE_32F, 68) \
  X(kBlasCompute64, CUBLAS_COMPUTE_64F, 70) \
  X(kBlasComputeTf32, CUBLAS_COMPUTE_32F_FAST_TF32, 77) \
  X(kBlasAnyAlgorithm, CUBLAS_GEMM_DEFAULT, -1) \
  X(kBlasWideSums, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16) \
  X(kBlasOutOfMemory, CUBLAS_STATUS_ALLOC_FAILED, 3) \
  X(kBlasNotSupported, CUBLAS_STATUS_NOT_SUPPORTED, 15) \
  X(kFftComplex64, CUFFT_C2C, 0x29) \
  X(kFftComplex128, CUFFT_Z2Z, 0x69) \
  X(kFftForward, CUFFT_FORWARD, -1) \
  X(kFftOutOfMemory, CUFFT_ALLOC_FAILED, 2) \
  X(kDnnFloat32, CUDNN_DATA_FLOAT, 0) \
  X(kDnnFloat64, CUDNN_DATA_DOUBLE, 1) \
  X(kDnnFloat16, CUDNN_DATA_HALF, 2) \
  X(kDnnBFloat16, CUDNN_DATA_BFLOAT16, 9) \
  X(kDnnChannelsLast, CUDNN_TENSOR_NHWC, 1) \
  X(kDnnCrossCorrelation, CUDNN_CROSS_CORRELATION, 1) \
  X(kDnnDefaultMath, CUDNN_DEFAULT_MATH, 0) \
  X(kDnnTensorCores, CUDNN_TENSOR_OP_MATH, 1) \
  X(kDnnConvertingMath, CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, 2) \
  X(kDnnPlainMath, CUDNN_FMA_MATH, 3) \
  X(kDnnDeterministic, CUDNN_DETERMINISTIC, 1) \
  X(kDnnBadParameter, CUDNN_STATUS_BAD_PARAM, 2000) \
  X(kDnnNotSupported, CUDNN_STATUS_NOT_SUPPORTED, 3000)

#define PLAIT_DRIVER_FUNCTIONS(X) \
  X(int, cuInit, unsigned) \
  X(int, cuDriverGetVersion, int*) \
  X(int, cuGetErrorString, int, const char**) \
  X(int, cuDeviceGetCount, int*) \
  X(int, cuDeviceGet, int*, int) \
  X(int, cuDeviceGetName, char*, int, int) \
  X(int, cuDeviceGetAttribute, int*, int, int) \
  X(int, cuDeviceTotalMem_v2, size_t*, int) \
  X(int, cuDevicePrimaryCtxRetain, Handle*, int) \
  X(int, cuCtxPushCurrent_v2, Handle) \
  X(int, cuCtxPopCurrent_v2, Handle*) \
  X(int, cuCtxSynchronize) \
  X(int, cuMemAlloc_v2, DevicePointer*, size_t) \
  X(int, cuMemFree_v2, DevicePointer) \
  X(int, cuMemGetInfo_v2, size_t*, size_t*) \
  X(int, cuMemHostAlloc, void**, size_t, unsigned) \
  X(int, cuMemFreeHost, void*) \
  X(int, cuMemcpyHtoDAsync_v2, DevicePointer, const void*, size_t, Handle) \
  X(int, cuMemcpyDtoHAsync_v2, void*, DevicePointer, size_t, Handle) \
  X(int, cuStreamCreate, Handle*, unsigned) \
  X(int, cuStreamQuery, Handle) \
  X(int, cuStreamWaitEvent, Handle, Handle, unsigned) \
  X(int, cuStreamBeginCapture_v2, Handle, int) \
  X(int, cuStreamEndCapture, Handle, Handle*) \
  X(int, cuEventCreate, Handle*, unsigned) \
  X(int, cuEventDestroy_v2, Handle) \
  X(int, cuEventRecord, Handle, Handle) \
  X(int, cuEventQuery, Handle) \
  X(int, cuEventSynchronize, Handle) \
  X(int, cuEventElapsedTime, float*, Handle, Handle) \
  X(int, cuModuleLoadData, Handle*, const void*) \
  X(int, cuModuleGetFunction, Handle*, Handle, const char*) \
  X(int, cuLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, Handle, void**, void**) \
  X(int, cuGraphInstantiateWithFlags, Handle*, Handle, unsigned long long) \
  X(int, cuGraphDestroy, Handle) \
  X(int, cuGraphExecDestroy, Handle) \
  X(int, cuGraphLaunch, Handle, Handle)

#define PLAIT_NVRTC_FUNCTIONS(X) \
  X(int, nvrtcVersion, int*, int*) \
  X(const char*, nvrtcGetErrorString, int) \
  X(int, nvrtcCreateProgram, Handle*, const char*, const char*, int, const char* const*, \
    const char* const*) \
  X(int, nvrtcDestroyProgram, Handle*) \
  X(int, nvrtcCompileProgram, Handle, int, const char* const*) \
  X(int, nvrtcGetProgramLogSize, Handle, size_t*) \
  X(int, nvrtcGetProgramLog, Handle, char*) \
  X(int, nvrtcGetNumSupportedArchs, int*) \
  X(int, nvrtcGetSupportedArchs, int*) \
  X(int, nvrtcGetPTXSize, Handle, size_t*) \
  X(int, nvrtcGetPTX, Handle, char*) \
  X(int, nvrtcGetCUBINSize, Handle, size_t*) \
  X(int, nvrtcGetCUBIN, Handle, char*)

#define PLAIT_CUBLAS_FUNCTIONS(X) \
  X(const char*, cublasGetStatusString, int) \
  X(int, cublasCreate_v2, Handle*) \
  X(int, cublasSetStream_v2, Handle, Handle) \
  X(int, cublasSetMathMode, Handle, int) \
  X(int, cublasSetWorkspace_v2, Handle, void*, size_t) \
  X(int, cublasGemmStridedBatchedEx, Handle, int, int, int, int, int, const void*, \
    const void*, int, int, long long, const void*, int, int, long long, const void*, \
    void*, int, int, long long, int, int, int)

#define PLAIT_CUFFT_FUNCTIONS(X) \
  X(int, cufftCreate, int*) \
  X(int, cufftDestroy, int) \
  X(int, cufftSetAutoAllocation, int, int) \
  X(int, cufftMakePlanMany64, int, int, long long*, long long*, long long, long long, long long*, \
    long long, long long, int, long long, size_t*) \
  X(int, cufftSetStream, int, Handle) \
  X(int, cufftSetWorkArea, int, void*) \
  X(int, cufftExecC2C, int, void*, void*, int) \
  X(int, cufftExecZ2Z, int, void*, void*, int)

// The three passes take their two operands, and then their result, in the same places.
#define PLAIT_CUDNN_PASS(X, Pass) \
  X(int, cudnnGetConvolution##Pass##Algorithm_v7, Handle, Handle, Handle, Handle, Handle, int, \
    int*, AlgorithmRating*) \
  X(int, cudnnGetConvolution##Pass##WorkspaceSize, Handle, Handle, Handle, Handle, Handle, int, \
    size_t*) \
  X(int, cudnnConvolution##Pass, Handle, const void*, Handle, const void*, Handle, const void*, \
    Handle, int, void*, size_t, const void*, Handle, void*)

#define PLAIT_CUDNN_FUNCTIONS(X) \
  X(size_t, cudnnGetVersion) \
  X(size_t, cudnnGetCudartVersion) \
  X(const char*, cudnnGetErrorString, int) \
  X(int, cudnnCreate, Handle*) \
  X(int, cudnnSetStream, Handle, Handle) \
  X(int, cudnnCreateTensorDescriptor, Handle*) \
  X(int, cudnnDestroyTensorDescriptor, Handle) \
  X(int, cudnnSetTensorNdDescriptor, Handle, int, int, const int*, const int*) \
  X(int, cudnnCreateFilterDescriptor, Handle*) \
  X(int, cudnnDestroyFilterDescriptor, Handle) \
  X(int, cudnnSetFilterNdDescriptor, Handle, int, int, int, const int*) \
  X(int, cudnnCreateConvolutionDescriptor, Handle*) \
  X(int, cudnnDestroyConvolutionDescriptor, Handle) \
  X(int, cudnnSetConvolutionNdDescriptor, Handle, int, const int*, const int*, const int*, int, int) \
  X(int, cudnnSetConvolutionGroupCount, Handle, int) \
  X(int, cudnnSetConvolutionMathType, Handle, int) \
  PLAIT_CUDNN_PASS(X, Forward) PLAIT_CUDNN_PASS(X, BackwardData) PLAIT_CUDNN_PASS(X, BackwardFilter)
// clang-format on

#define PLAIT_CONSTANT(name, theirs, value) inline constexpr int name = value;
PLAIT_CUDA_CONSTANTS(PLAIT_CONSTANT)
#undef PLAIT_CONSTANT

}  // namespace plait::cuda
