# The steps of .ci/run that build the C++.

HEADERS=$BUILD/onnxruntime/include/onnxruntime/core/session

configure() {
  cmake -S . -B "$BUILD/$1" -DORTOPS_WERROR=ON "${@:2}" >/dev/null
}

compile() {
  cmake --build "$BUILD/$1" --target "${@:2}" >/dev/null
}

step_abi() {
  c++ -std=c++17 -fsyntax-only -Wall -Werror -Wno-ignored-attributes -Icsrc -isystem "$HEADERS" tests/native/abi_check.cc
}

# CMake alone, the exported symbols, and a host with no Python.
step_library() {
  configure library
  compile library ortops
  local library=$BUILD/library/libortops.so
  diff <(nm -D --defined-only "$library" | cut -d' ' -f3) <(printf '%s\n' OrtopsInstructionSets OrtopsRun RegisterCustomOps)
  if readelf -d "$library" | grep -iE 'NEEDED.*(python|onnx)'; then return 1; fi
  # The linker may pick a shared function's copy from any instruction set, so these must have none.
  if nm --defined-only "$BUILD"/library/CMakeFiles/ortops_*.dir/csrc/crf/loops/table.simd.cc.o | grep -E ' [TW] '; then return 1; fi

  local runtime
  runtime=$(echo .venv/lib/python*/site-packages/onnxruntime/capi/libonnxruntime.so.*)
  ln -sf "$ROOT/$runtime" "$BUILD/library/libonnxruntime.so.1"
  cc -Wall -Wextra -Werror -isystem "$HEADERS" docs/examples/serve.c "$runtime" -o "$BUILD/library/serve"
  diff <(LD_LIBRARY_PATH=$BUILD/library "$BUILD/library/serve" "$library" docs/examples/decoder.onnx) - <<'EOF'
path: 0 0 1
error: CrfDecoding: lengths[0] is 9, but emission has 3 steps
EOF
}

step_aarch64() {
  configure aarch64 -DORTOPS_TESTS=ON -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
  compile aarch64 ortops random_cases
  qemu-aarch64 -L /usr/aarch64-linux-gnu "$BUILD/aarch64/tests/native/random_cases" 2000
}

# Every case table, on every instruction set, under AddressSanitizer and UBSan.
step_address() {
  configure address -DORTOPS_TESTS=ON -DORTOPS_SANITIZE=address,undefined -DCMAKE_CXX_COMPILER=clang++ \
    -DCMAKE_CXX_FLAGS="-fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp,stack-depth" -DCMAKE_CXX_FLAGS_RELEASE=-O1 -DORTOPS_FUZZER=ON
  compile address ortops fuzz_kernels
  LD_PRELOAD="$(clang++ -print-file-name="libclang_rt.asan-$(uname -m).so") $(c++ -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0 ORTOPS_LIBRARY=$BUILD/address/libortops.so \
    "$BIN/pytest" -q -n 2 tests/test_cases.py -k 'instruction_set or library_alone or (test_backend and native)' | tail -n 30
}

step_fuzz_kernels() {
  "$BUILD/address/tests/native/fuzz_kernels" -seed=1 -runs=8000 -max_len=160 -len_control=0 -artifact_prefix="$BUILD/" 2>&1 |
    tail -n 20
}

step_thread() {
  configure thread -DORTOPS_TESTS=ON -DORTOPS_SANITIZE=thread -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS_RELEASE=-O1
  compile thread random_cases
  # ThreadSanitizer's memory layout does not fit every kernel's address randomisation.
  setarch "$(uname -m)" -R "$BUILD/thread/tests/native/random_cases" 2000
}
