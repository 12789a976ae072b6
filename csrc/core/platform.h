// What the library asks of the operating system and the processor.
#pragma once

#include <cstddef>
#include <string>

// Marks an entry point of the shared library. CMakeLists.txt lists them too.
#define ORTOPS_EXPORT [[gnu::visibility("default")]]

namespace ortops::platform {

// Makes this library stay until the process ends. ONNX Runtime closes it with the session options,
// while sessions still use it. Returns false if that fails.
bool keep_library_loaded();

// Empty if it is not set.
std::string environment_variable(const char* name);

// Faulting in small pages one by one can take longer than the work that fills them.
void prefer_huge_pages(void* data, size_t bytes);

// Whether the processor has the instructions, and the system saves their registers.
bool runs_avx2();  // With FMA and F16C.
bool runs_avx512();

}  // namespace ortops::platform
