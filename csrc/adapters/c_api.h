// Runs one op on plain arrays.
// Private: ortops/_runtime/native.py mirrors these declarations for ctypes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/platform.h"

extern "C" {

struct OrtopsInput {
  int32_t type;  // ONNX's element type number, or 0 for an input that is left out.
  int32_t rank;
  const int64_t* shape;
  const void* data;
};

struct OrtopsAttribute {
  const char* name;
  int32_t type;        // As in ONNX's AttributeProto: FLOAT 1, INT 2, STRING 3, FLOATS 6, INTS 7.
  const void* values;  // float, int64_t, or the bytes of UTF-8.
  size_t count;        // Of elements or bytes.
};

// Sets `data` to memory for an output, or leaves it null. Not a return value: ctypes leaves that
// undefined when a callback is interrupted.
using OrtopsAllocate = void (*)(size_t index, int32_t type, const int64_t* shape, size_t rank,
                                void** data);

// Returns 0, or 1 with the reason in `message`.
ORTOPS_EXPORT int OrtopsRun(const char* op, const OrtopsInput* inputs, size_t input_count,
                            const OrtopsAttribute* attributes, size_t attribute_count,
                            OrtopsAllocate allocate, char* message, size_t message_size);

// The instruction sets that this processor can run, best first, separated by commas.
ORTOPS_EXPORT const char* OrtopsInstructionSets();

// A JSON list with an object for each typed overload of each op:
//   {"name", "since_version", "inputs": [port], "outputs": [port], "attributes": [attribute]}
// A port is {"name", "type", "optional"}, and an attribute {"name", "type", "default"}, whose
// default is null if it is required. Types are numbered as above.
ORTOPS_EXPORT const char* OrtopsSignatures();
}
