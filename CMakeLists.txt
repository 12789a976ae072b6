cmake_minimum_required(VERSION 3.18)
project(ortops LANGUAGES CXX)

option(ORTOPS_WERROR "Treat compiler warnings as errors" OFF)
option(ORTOPS_TESTS "Build the programs in tests/native, and AVX-512's vector width in plain code" OFF)
set(ORTOPS_SANITIZE "" CACHE STRING "A list for -fsanitize=, such as address,undefined")

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "ortops needs GCC or Clang: its kernels use their vector types")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Results must not depend on the compiler's choice of fused operations.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-psabi $<$<BOOL:${ORTOPS_WERROR}>:-Werror>)
include_directories(csrc)
if(ORTOPS_SANITIZE)
  add_compile_options(-fsanitize=${ORTOPS_SANITIZE} -fno-sanitize-recover=all -g1)
  add_compile_definitions(ORTOPS_SANITIZED)
  add_link_options(-fsanitize=${ORTOPS_SANITIZE})
endif()

file(GLOB sources CONFIGURE_DEPENDS csrc/ops.cc csrc/core/*.cc csrc/crf/*.cc csrc/ragged/*.cc csrc/tensor/*.cc)
add_library(ortops_kernels STATIC ${sources} csrc/simd/dispatch.cc)

function(add_instruction_set name vector_bytes)
  add_library(ortops_${name} OBJECT csrc/crf/loops/table.simd.cc)
  target_compile_definitions(ortops_${name} PRIVATE ORTOPS_TARGET=${name} ORTOPS_VECTOR_BYTES=${vector_bytes})
  target_compile_options(ortops_${name} PRIVATE -fno-exceptions ${ARGN})
  target_sources(ortops_kernels PRIVATE $<TARGET_OBJECTS:ortops_${name}>)
endfunction()

add_instruction_set(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 32 -mavx2 -mfma -mf16c)
  # GCC 12 warns about the undefined operands inside its own AVX-512 intrinsics.
  add_instruction_set(avx512 64 -mavx512f -mavx512dq -mfma
                      "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized$<SEMICOLON>-Wno-maybe-uninitialized>")
  target_compile_definitions(ortops_kernels PRIVATE ORTOPS_X86_TARGETS)
endif()

add_library(ortops SHARED csrc/adapters/onnxruntime.cc csrc/adapters/c_api.cc)
target_link_libraries(ortops PRIVATE ortops_kernels)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # nodelete: ONNX Runtime closes the library with the session options, while sessions still use it.
  target_link_options(ortops PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/csrc/adapters/exports.map"
                      "LINKER:-z,nodelete")
endif()

if(SKBUILD)
  install(TARGETS ortops LIBRARY DESTINATION ortops)
else()
  install(TARGETS ortops)
endif()

if(ORTOPS_TESTS)
  add_instruction_set(emulated512 64 -O1)
  target_compile_definitions(ortops_kernels PRIVATE ORTOPS_EMULATED_512)
  enable_testing()
  add_subdirectory(tests/native)
endif()
