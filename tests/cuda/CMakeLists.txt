# One library stands in for all five of NVIDIA's; PLAIT_CUDA_PATH leads the plug-in to this folder.
add_library(mock_cuda MODULE
  mock_cublas.cpp mock_cudnn.cpp mock_cufft.cpp mock_driver.cpp mock_nvrtc.cpp)
target_include_directories(mock_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(mock_cuda PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(mock_cuda PRIVATE ${PLAIT_WARNINGS})
target_compile_definitions(mock_cuda PRIVATE
  "MOCK_FOLDER=\"${CMAKE_CURRENT_BINARY_DIR}/kernels\"" "MOCK_COMPILER=\"${CMAKE_CXX_COMPILER}\"")
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/kernels)
foreach(name cuda.so.1 nvrtc.so.13 cublasLt.so.13 cufft.so.12 cudnn.so.9)
  file(CREATE_LINK libmock_cuda.so ${CMAKE_CURRENT_BINARY_DIR}/lib${name} SYMBOLIC)
endforeach()
