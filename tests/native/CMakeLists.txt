find_package(Threads REQUIRED)

option(ORTOPS_FUZZER "Build the libFuzzer target; needs Clang and -fsanitize=fuzzer-no-link" OFF)
if(ORTOPS_FUZZER)
  # Only the kernels should guide the search, and the oracles run faster without counters.
  add_compile_options(-fno-sanitize=fuzzer-no-link)
endif()

add_library(test_host OBJECT host.cc)
target_link_libraries(test_host PUBLIC ortops_kernels Threads::Threads)
add_library(fuzz_target OBJECT damage.cc kernel_check.cc oracles.cc requests.cc)

add_executable(fast_paths fast_paths.cc)
target_link_libraries(fast_paths PRIVATE test_host)
add_test(NAME fast_paths COMMAND fast_paths)

add_executable(random_cases random_cases.cc)
target_link_libraries(random_cases PRIVATE fuzz_target test_host)
add_test(NAME random_cases COMMAND random_cases)

if(ORTOPS_FUZZER)
  add_executable(fuzz_kernels)
  target_link_libraries(fuzz_kernels PRIVATE fuzz_target test_host -fsanitize=fuzzer)
endif()
