#include "simd/dispatch.h"

#include <cstdlib>

#include "core/error.h"

namespace ortops::simd {

extern const Target avx512, avx2, baseline, emulated512;

namespace {

struct Available {
  Available() {
#ifdef ORTOPS_X86_TARGETS
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) add(avx512);
    // Every processor with both of these also has F16C.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) add(avx2);
#endif
    add(baseline);
#ifdef ORTOPS_EMULATED_512
    add(emulated512);
#endif
  }
  void add(const Target& target) {
    names += (targets.empty() ? "" : ",") + text(target.name);
    targets.push_back(&target);
  }
  std::vector<const Target*> targets;
  std::string names;
};

const Available& available() {
  static const auto* const instance = new Available;
  return *instance;
}

}  // namespace

const Target& select_target() {
  const char* forced = std::getenv("ORTOPS_ISA");
  for (const Target* target : available().targets) {
    if (!forced || !*forced || std::string_view(forced) == target->name) return *target;
  }
  fail("ORTOPS_ISA is '", forced, "', but this processor runs ", available().names);
}

const char* available_targets() { return available().names.c_str(); }

}  // namespace ortops::simd
