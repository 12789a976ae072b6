#include "simd/dispatch.h"

#include "core/error.h"
#include "core/platform.h"

namespace ortops::simd {
namespace {

struct NamedTarget {
  Target target;
  const char* name;
};

// The targets that are both built and supported, best first.
struct Available {
  Available() {
#ifdef ORTOPS_HAS_AVX512
    if (platform::runs_avx512()) add(Target::Avx512, "avx512");
#endif
#ifdef ORTOPS_HAS_AVX2
    if (platform::runs_avx2()) add(Target::Avx2, "avx2");
#endif
    add(Target::Baseline, "baseline");
#ifdef ORTOPS_HAS_EMULATED512
    add(Target::Emulated512, "emulated512");
#endif
  }

  void add(Target target, const char* name) {
    if (!targets.empty()) names += ",";
    names += name;
    targets.push_back({target, name});
  }

  std::vector<NamedTarget> targets;
  std::string names;
};

const Available& available() {
  // Never destroyed: sessions may outlive this library's static objects at exit.
  static const auto* const instance = new Available;
  return *instance;
}

}  // namespace

Target select_target() {
  const std::string forced = platform::environment_variable("ORTOPS_ISA");
  if (forced.empty()) return available().targets.front().target;
  for (const NamedTarget& candidate : available().targets) {
    if (forced == candidate.name) return candidate.target;
  }
  fail("ORTOPS_ISA is '", forced, "', but this processor runs ", available().names);
}

const char* available_targets() { return available().names.c_str(); }

}  // namespace ortops::simd
