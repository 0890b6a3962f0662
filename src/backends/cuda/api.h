#pragma once

// The parts of NVIDIA's C interfaces that plait uses. They are declared here, and found at run
// time, so that plait builds and starts without any of NVIDIA's software. tests/cuda/check_api.cpp
// holds these lists against NVIDIA's headers. Enumerations are ints, and every handle is a `void*`.

#include <cstddef>
#include <cstdint>

namespace plait::cuda {

using Handle = void*;
using DevicePointer = unsigned long long;  // NOLINT(google-runtime-int): as in cuda.h

/// cublasLtMatmulHeuristicResult_t.
struct ProductMethod {
  uint64_t algorithm[8];  // NOLINT(modernize-avoid-c-arrays)
  size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];  // NOLINT(modernize-avoid-c-arrays)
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
  X(kBlasTransposeA, CUBLASLT_MATMUL_DESC_TRANSA, 3) \
  X(kBlasTransposeB, CUBLASLT_MATMUL_DESC_TRANSB, 4) \
  X(kBlasEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE, 7) \
  X(kBlasBias, CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8) \
  X(kBlasAddsBias, CUBLASLT_EPILOGUE_BIAS, 4) \
  X(kBlasBatch, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5) \
  X(kBlasBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6) \
  X(kBlasMostWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1) \
  X(kBlasReductions, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3) \
  X(kBlasWideSums, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2) \
  X(kBlasAlignmentOfA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5) \
  X(kBlasAlignmentOfB, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6) \
  X(kBlasAlignmentOfC, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7) \
  X(kBlasAlignmentOfD, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8) \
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
  X(kDnnCrossCorrelation, CUDNN_CROSS_CORRELATION, 1) \
  X(kDnnHeuristic, CUDNN_HEUR_MODE_A, 3) \
  X(kDnnFallbacks, CUDNN_HEUR_MODE_FALLBACK, 2) \
  X(kDnnUsesTensorCores, CUDNN_NUMERICAL_NOTE_TENSOR_CORE, 0) \
  X(kDnnNarrowsInputs, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, 1) \
  X(kDnnNarrowsSums, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, 2) \
  X(kDnnIsNondeterministic, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, 4) \
  X(kDnnOfHandles, CUDNN_TYPE_HANDLE, 0) \
  X(kDnnOfDataTypes, CUDNN_TYPE_DATA_TYPE, 1) \
  X(kDnnOfIntegers, CUDNN_TYPE_INT64, 3) \
  X(kDnnOfFloats, CUDNN_TYPE_FLOAT, 4) \
  X(kDnnOfDoubles, CUDNN_TYPE_DOUBLE, 5) \
  X(kDnnOfPointers, CUDNN_TYPE_VOID_PTR, 6) \
  X(kDnnOfModes, CUDNN_TYPE_CONVOLUTION_MODE, 7) \
  X(kDnnOfHeuristics, CUDNN_TYPE_HEUR_MODE, 8) \
  X(kDnnOfNotes, CUDNN_TYPE_NUMERICAL_NOTE, 11) \
  X(kDnnOfDescriptors, CUDNN_TYPE_BACKEND_DESCRIPTOR, 15) \
  X(kDnnConvolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, 1) \
  X(kDnnEngine, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 2) \
  X(kDnnConfiguration, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 3) \
  X(kDnnRanking, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, 4) \
  X(kDnnPlan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5) \
  X(kDnnForward, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 10) \
  X(kDnnBackwardFilter, CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, 11) \
  X(kDnnBackwardData, CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, 12) \
  X(kDnnGraph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15) \
  X(kDnnPack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, 16) \
  X(kDnnTensor, CUDNN_BACKEND_TENSOR_DESCRIPTOR, 17) \
  X(kDnnComputeType, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, 100) \
  X(kDnnMode, CUDNN_ATTR_CONVOLUTION_CONV_MODE, 101) \
  X(kDnnDilations, CUDNN_ATTR_CONVOLUTION_DILATIONS, 102) \
  X(kDnnFilterStrides, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 103) \
  X(kDnnPaddingAfter, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 104) \
  X(kDnnPaddingBefore, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 105) \
  X(kDnnSpatialRank, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 106) \
  X(kDnnRankingMode, CUDNN_ATTR_ENGINEHEUR_MODE, 200) \
  X(kDnnRankingGraph, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, 201) \
  X(kDnnRankingResults, CUDNN_ATTR_ENGINEHEUR_RESULTS, 202) \
  X(kDnnConfigurationEngine, CUDNN_ATTR_ENGINECFG_ENGINE, 300) \
  X(kDnnPlanHandle, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, 400) \
  X(kDnnPlanConfiguration, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401) \
  X(kDnnPlanWorkspace, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402) \
  X(kDnnForwardAlpha, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 700) \
  X(kDnnForwardBeta, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 701) \
  X(kDnnForwardConvolution, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, 702) \
  X(kDnnForwardWeight, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, 703) \
  X(kDnnForwardInput, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, 704) \
  X(kDnnForwardOutput, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 705) \
  X(kDnnDataAlpha, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 706) \
  X(kDnnDataBeta, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, 707) \
  X(kDnnDataConvolution, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, 708) \
  X(kDnnDataWeight, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, 709) \
  X(kDnnDataInput, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, 710) \
  X(kDnnDataOutput, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, 711) \
  X(kDnnFilterAlpha, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, 712) \
  X(kDnnFilterBeta, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, 713) \
  X(kDnnFilterConvolution, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, 714) \
  X(kDnnFilterWeight, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, 715) \
  X(kDnnFilterInput, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, 716) \
  X(kDnnFilterOutput, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, 717) \
  X(kDnnGraphHandle, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, 800) \
  X(kDnnGraphOperations, CUDNN_ATTR_OPERATIONGRAPH_OPS, 801) \
  X(kDnnAlignment, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 900) \
  X(kDnnDataType, CUDNN_ATTR_TENSOR_DATA_TYPE, 901) \
  X(kDnnSizes, CUDNN_ATTR_TENSOR_DIMENSIONS, 902) \
  X(kDnnStrides, CUDNN_ATTR_TENSOR_STRIDES, 903) \
  X(kDnnId, CUDNN_ATTR_TENSOR_UNIQUE_ID, 906) \
  X(kDnnPackIds, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 1000) \
  X(kDnnPackPointers, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, 1001) \
  X(kDnnPackWorkspace, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, 1003) \
  X(kDnnEngineNumber, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, 1301) \
  X(kDnnEngineNotes, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, 1303) \
  X(kDnnOutOfMemory, CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, 4004) \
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
  X(const char*, cublasLtGetStatusString, int) \
  X(int, cublasLtCreate, Handle*) \
  X(int, cublasLtMatmulDescCreate, Handle*, int, int) \
  X(int, cublasLtMatmulDescDestroy, Handle) \
  X(int, cublasLtMatmulDescSetAttribute, Handle, int, const void*, size_t) \
  X(int, cublasLtMatrixLayoutCreate, Handle*, int, uint64_t, uint64_t, int64_t) \
  X(int, cublasLtMatrixLayoutDestroy, Handle) \
  X(int, cublasLtMatrixLayoutSetAttribute, Handle, int, const void*, size_t) \
  X(int, cublasLtMatmulPreferenceCreate, Handle*) \
  X(int, cublasLtMatmulPreferenceDestroy, Handle) \
  X(int, cublasLtMatmulPreferenceSetAttribute, Handle, int, const void*, size_t) \
  X(int, cublasLtMatmulAlgoGetHeuristic, Handle, Handle, Handle, Handle, Handle, Handle, Handle, \
    int, ProductMethod*, int*) \
  X(int, cublasLtMatmul, Handle, Handle, const void*, const void*, Handle, const void*, Handle, \
    const void*, const void*, Handle, void*, Handle, const void*, void*, size_t, Handle)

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

#define PLAIT_CUDNN_FUNCTIONS(X) \
  X(size_t, cudnnGetVersion) \
  X(size_t, cudnnGetCudartVersion) \
  X(const char*, cudnnGetErrorString, int) \
  X(int, cudnnCreate, Handle*) \
  X(int, cudnnSetStream, Handle, Handle) \
  X(int, cudnnBackendCreateDescriptor, int, Handle*) \
  X(int, cudnnBackendDestroyDescriptor, Handle) \
  X(int, cudnnBackendSetAttribute, Handle, int, int, int64_t, const void*) \
  X(int, cudnnBackendGetAttribute, Handle, int, int, int64_t, int64_t*, void*) \
  X(int, cudnnBackendFinalize, Handle) \
  X(int, cudnnBackendExecute, Handle, Handle, Handle)
// clang-format on

#define PLAIT_CONSTANT(name, theirs, value) inline constexpr int name = value;
PLAIT_CUDA_CONSTANTS(PLAIT_CONSTANT)
#undef PLAIT_CONSTANT

}  // namespace plait::cuda
