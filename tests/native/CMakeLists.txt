find_package(Threads REQUIRED)

add_executable(random_cases random_cases.cc kernel_check.cc)
target_link_libraries(random_cases PRIVATE ortops_kernels Threads::Threads)
add_test(NAME random_cases COMMAND random_cases)

option(ORTOPS_FUZZER "Build the libFuzzer target; needs Clang and -fsanitize=fuzzer-no-link" OFF)
if(ORTOPS_FUZZER)
  add_executable(fuzz_kernels kernel_check.cc)
  # Only the kernels should guide the search, and the plain CRF runs faster without counters.
  target_compile_options(fuzz_kernels PRIVATE -O2 -fno-sanitize=fuzzer-no-link)
  target_link_libraries(fuzz_kernels PRIVATE ortops_kernels Threads::Threads -fsanitize=fuzzer)
endif()
