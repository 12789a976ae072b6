// Runs one op on plain arrays. Private: ortops/_native.py mirrors these declarations for ctypes.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

struct OrtopsInput {
  int32_t type;  // 0 for an input that is left out.
  int32_t rank;
  const int64_t* shape;
  const void* data;
};

// A single integer is a list of one.
struct OrtopsAttribute {
  const char* name;
  const int64_t* values;
  size_t count;
};

// Sets `data` to memory for an output, or leaves it null. Not a return value: ctypes leaves that undefined when a
// callback is interrupted.
using OrtopsAllocate = void (*)(size_t index, int32_t type, const int64_t* shape, size_t rank, void** data);

// Returns 0, or 1 with the reason in `message`.
[[gnu::visibility("default")]] int OrtopsRun(const char* op, const OrtopsInput* inputs, size_t input_count,
                                             const OrtopsAttribute* attributes, size_t attribute_count,
                                             OrtopsAllocate allocate, char* message, size_t message_size);

// The instruction sets that this processor can run, best first, separated by commas.
[[gnu::visibility("default")]] const char* OrtopsInstructionSets();
}
