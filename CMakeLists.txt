cmake_minimum_required(VERSION 3.18)
# Before project(), which would choose Debug for clang-cl.
set(CMAKE_BUILD_TYPE Release CACHE STRING "Such as Release or Debug")
project(ortops LANGUAGES CXX)

option(ORTOPS_WERROR "Treat compiler warnings as errors" OFF)
option(ORTOPS_TESTS "Build the programs in tests/native, and put their op in the library" OFF)
option(ORTOPS_WIDE_VECTORS "On x86, build for AVX2 and AVX-512 too" ON)
option(ORTOPS_EMULATE_512 "Build AVX-512's vector width in plain code instead, for tests" OFF)
set(ORTOPS_SANITIZE "" CACHE STRING "A list for -fsanitize=, such as address,undefined")

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(
    FATAL_ERROR
      "ortops needs Clang or GCC, whose vector types its kernels use, but the compiler is "
      "${CMAKE_CXX_COMPILER_ID}. On Windows, add \"C++ Clang tools for Windows\" in the Visual "
      "Studio Installer, and set the environment variable CMAKE_ARGS to \"-T ClangCL\". To "
      "install with no library, for the portable back end alone, give pip -Cwheel.cmake=false.")
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Results must not depend on the compiler's choice of fused operations.
if(MSVC) # That is clang-cl, to which -Wall means every warning that it has.
  add_compile_options(/clang:-ffp-contract=off /W4 /utf-8 -Wno-psabi)
  set(no_exceptions /EHs-c-)
  set(CMAKE_MSVC_RUNTIME_LIBRARY "MultiThreaded$<$<CONFIG:Debug>:Debug>")
else()
  add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-psabi)
  set(no_exceptions -fno-exceptions)
endif()
include_directories(csrc)
if(ORTOPS_WERROR)
  add_compile_options(-Werror)
endif()
if(ORTOPS_SANITIZE)
  add_compile_options(-fsanitize=${ORTOPS_SANITIZE} -fno-sanitize-recover=all -g1)
  add_compile_definitions(ORTOPS_SANITIZED)
  add_link_options(-fsanitize=${ORTOPS_SANITIZE})
endif()

# Files are found by their names, so a new op or family needs no change here.
file(GLOB adapter_sources CONFIGURE_DEPENDS csrc/adapters/*.cc)
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS csrc/*.simd.cc)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS csrc/*.cc)
list(REMOVE_ITEM kernel_sources ${adapter_sources} ${simd_sources})

add_library(ortops_kernels STATIC ${kernel_sources})
target_link_libraries(ortops_kernels PUBLIC ${CMAKE_DL_LIBS})

# Compiles every *.simd.cc once more, with the further arguments as options. See simd/target.h.
function(add_instruction_set name vector_bytes)
  add_library(ortops_${name} OBJECT ${simd_sources})
  target_compile_definitions(ortops_${name}
                             PRIVATE ORTOPS_TARGET=${name} ORTOPS_VECTOR_BYTES=${vector_bytes})
  target_compile_options(ortops_${name} PRIVATE ${no_exceptions} ${ARGN})
  target_sources(ortops_kernels PRIVATE $<TARGET_OBJECTS:ortops_${name}>)
  string(TOUPPER ${name} upper_name)
  target_compile_definitions(ortops_kernels PUBLIC ORTOPS_HAS_${upper_name})
endfunction()

add_instruction_set(baseline 16)
# The compiler is asked, since on macOS it may build for another processor than the system's.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("int main() { return __x86_64__; }" ORTOPS_IS_X86)
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  message(WARNING "GCC misaligns AVX values on Windows' stack, so only SSE2 is built. Use Clang.")
elseif(ORTOPS_WIDE_VECTORS AND ORTOPS_IS_X86)
  add_instruction_set(avx2 32 -mavx2 -mfma -mf16c)
  if(NOT ORTOPS_EMULATE_512)
    add_instruction_set(avx512 64 -mavx512f -mavx512dq -mfma)
  endif()
  if(TARGET ortops_avx512 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC 12 warns about the undefined operands inside its own AVX-512 intrinsics.
    target_compile_options(ortops_avx512 PRIVATE -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
endif()
if(ORTOPS_EMULATE_512)
  add_instruction_set(emulated512 64 -O1)
endif()

add_library(ortops SHARED ${adapter_sources})
target_link_libraries(ortops PRIVATE ortops_kernels)
include(cmake/exports.cmake)
export_only(ortops RegisterCustomOps OrtopsRun OrtopsInstructionSets OrtopsSignatures)
if(WIN32)
  set_target_properties(ortops PROPERTIES PREFIX "")
endif()
if(MINGW)
  target_link_options(ortops PRIVATE -static) # So that it needs no DLL of the compiler's.
endif()

if(SKBUILD)
  # Nothing links against it, so a wheel has no use for Windows' import library.
  install(TARGETS ortops LIBRARY DESTINATION ortops RUNTIME DESTINATION ortops ARCHIVE
          EXCLUDE_FROM_ALL)
else()
  install(TARGETS ortops)
endif()

if(ORTOPS_TESTS)
  # An op of domain version 2, with every kind of attribute.
  target_sources(ortops_kernels PRIVATE tests/native/echo_op.cc)
  set_source_files_properties(csrc/ops.cc PROPERTIES COMPILE_DEFINITIONS ORTOPS_TESTS)
  enable_testing()
  add_subdirectory(tests/native)
endif()
