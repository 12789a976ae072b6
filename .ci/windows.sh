# The steps of .ci/run that build for Windows, and test the wheel under Wine.

WINDOWS=$BUILD/windows
# As a user's may be named. The library is loaded from inside it.
WINDOWS_PYTHON="$WINDOWS/Pythön 3"
WINDOWS_TESTS=(
  tests/platforms/test_platforms.py
  tests/ops/test_cases.py::test_backend
  tests/ops/test_frozen_models.py
  tests/runtime/test_serving.py::test_eight_threads_each_get_their_own_answer
  tests/runtime/test_serving.py::test_run_async
  tests/cli/test_tag.py::test_answers_each_line_of_a_pipe_and_ends_quietly_when_it_closes
  tests/graph/test_stored_weights.py
)

# Python cannot use Wine's handle for a plain file as a standard stream, so it gets pipes.
# NumPy needs more of the C runtime than Wine's has, and conda's Python brings Microsoft's.
in_wine() {
  : | WINEPREFIX=$WINDOWS/wine WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=;ucrtbase=n,b" \
    /usr/lib/wine/wine64 "$@" 2>&1 | tr -d '\r'
}

windows_python() { in_wine "$WINDOWS_PYTHON/python.exe" "$@"; }

check_dll() {
  local headers
  headers=$(x86_64-w64-mingw32-objdump -p "$1")
  diff <(sed -n '/Ordinal\/Name Pointer/,/^$/s/.*\[ *[0-9]*\] //p' <<<"$headers") \
    <(printf '%s\n' "${ENTRY_POINTS[@]}")
  # Both are part of Windows.
  diff <(sed -n 's/.*DLL Name: //p' <<<"$headers" | sort) <(printf '%s\n' KERNEL32.dll msvcrt.dll)
}

step_windows_wheel() {
  rm -f dist/*-win_amd64.whl
  make -s windows-wheel
  "$BIN/python" -m zipfile -e dist/*-win_amd64.whl "$WINDOWS/unpacked"
  check_dll "$WINDOWS/unpacked/ortops/ortops.dll"
}

# uv chooses the requirements as Windows would. pip, under Wine, then confirms that they are met.
step_windows_python() {
  local wheel
  wheel=$(echo dist/*-win_amd64.whl)
  rm -rf "$WINDOWS_PYTHON" "$WINDOWS/python"
  in_wine winecfg -v win10 >/dev/null
  # From 3.12 on, Python's platform module calls a function that Wine 8 lacks.
  micromamba create -q -y -p "$WINDOWS/python" --platform win-64 -c conda-forge python=3.11 >/dev/null
  mv "$WINDOWS/python" "$WINDOWS_PYTHON"
  x86_64-w64-mingw32-gcc-posix -shared -Wall -Werror tests/platforms/process_prng.c \
    -o "$WINDOWS_PYTHON/bcryptprimitives.dll"
  local place=(--python "$BIN/python" --target "$WINDOWS_PYTHON/Lib/site-packages")
  "$BIN/uv" pip install -q "${place[@]}" --python-platform windows --python-version 3.11 \
    --only-binary :all: --link-mode copy "$wheel" pip hypothesis pytest pytest-xdist
  "$BIN/uv" pip uninstall -q "${place[@]}" ortops
  windows_python -m pip install -q --no-index --no-warn-script-location "$wheel"
}

# With -P, it is the installed package that is imported, and not the checkout's.
step_windows() {
  ORTOPS_NO_SKIPS=1 windows_python -P -m pytest -q -r fE -p no:cacheprovider "${WINDOWS_TESTS[@]}" | tail -n 30
  diff <("$BIN/python" tests/platforms/viterbi_digests.py) \
    <(windows_python tests/platforms/viterbi_digests.py)
}
