// The only file that differs between operating systems.
#include "core/platform.h"

#include <cstdint>
#include <cstdlib>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <dlfcn.h>
#include <sys/mman.h>
#endif

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace ortops::platform {
namespace {

// The system finds a library by any address inside it.
const char kInsideThisLibrary = 0;

}  // namespace

#ifdef _WIN32

bool keep_library_loaded() {
  HMODULE library = nullptr;
  return GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                            &kInsideThisLibrary, &library) != 0;
}

// Not getenv: each C runtime has its own copy of the environment, and the host's may be another.
std::string environment_variable(const char* name) {
  std::string value(GetEnvironmentVariableA(name, nullptr, 0), '\0');
  const DWORD length =
      GetEnvironmentVariableA(name, value.data(), static_cast<DWORD>(value.size()));
  value.resize(length < value.size() ? length : 0);
  return value;
}

#else

bool keep_library_loaded() {
  Dl_info library;
  if (dladdr(&kInsideThisLibrary, &library) == 0) return false;
  return dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) != nullptr;
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

#endif

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const auto address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (address + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t end = (address + bytes) / kHugePage * kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

#ifdef __x86_64__

// Not __builtin_cpu_supports, which needs a runtime library that clang-cl does not link.
namespace {

struct Registers {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

// All 0 if the processor has no such leaf.
Registers identify(unsigned leaf) {
  Registers answer;
  __get_cpuid_count(leaf, /*subleaf=*/0, &answer.eax, &answer.ebx, &answer.ecx, &answer.edx);
  return answer;
}

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

bool system_saves(unsigned register_kinds) {
  if (!has_all(identify(1).ecx, bit_OSXSAVE)) return false;
  Registers enabled;
  __asm__ volatile("xgetbv" : "=a"(enabled.eax), "=d"(enabled.edx) : "c"(0));
  return has_all(enabled.eax, register_kinds);
}

constexpr unsigned kAvxRegisters = 0x06;
constexpr unsigned kAvx512Registers = 0xe6;

}  // namespace

bool runs_avx2() {
  return system_saves(kAvxRegisters) && has_all(identify(1).ecx, bit_AVX | bit_FMA | bit_F16C) &&
         has_all(identify(7).ebx, bit_AVX2);
}

bool runs_avx512() {
  return runs_avx2() && system_saves(kAvx512Registers) &&
         has_all(identify(7).ebx, bit_AVX512F | bit_AVX512DQ);
}

#else

bool runs_avx2() { return false; }
bool runs_avx512() { return false; }

#endif

}  // namespace ortops::platform
