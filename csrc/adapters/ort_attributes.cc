// API 17 cannot say what type an attribute has, so each getter is tried in turn.
//
// A getter of single values fails alike if the attribute is absent or of another type. A getter of
// lists fails if it is absent, and gives an empty list for another type. So a wrong type always
// shows where a single value is declared. Where a list is, a type that has no getter (a list of
// strings or tensors, a graph) cannot be told from an empty list, and is taken for one.
#include "adapters/ort_attributes.h"

#include "adapters/ort_status.h"

namespace ortops::ort {
namespace {

class Getters {
 public:
  Getters(const Api& api, const OrtKernelInfo* node, const char* name)
      : api_(api), node_(node), name_(name) {}

  std::optional<int64_t> integer() const {
    return single<int64_t>(api_.KernelInfoGetAttribute_int64);
  }
  std::optional<float> real() const { return single<float>(api_.KernelInfoGetAttribute_float); }
  std::optional<std::vector<int64_t>> integers() const {
    return list<int64_t>(api_.KernelInfoGetAttributeArray_int64);
  }
  std::optional<std::vector<float>> reals() const {
    return list<float>(api_.KernelInfoGetAttributeArray_float);
  }

  std::optional<std::string> string() const {
    const auto letters = list<char>(api_.KernelInfoGetAttribute_string);
    if (!letters) return std::nullopt;
    return std::string(letters->begin(), letters->end() - 1);  // Without the closing 0.
  }

  bool is_tensor() const {
    OrtAllocator* allocator = nullptr;
    check(api_, api_.GetAllocatorWithDefaultOptions(&allocator));
    OrtValue* tensor = nullptr;
    OrtStatus* status = api_.KernelInfoGetAttribute_tensor(node_, name_, allocator, &tensor);
    if (!succeeded(api_, status)) return false;
    api_.ReleaseValue(tensor);
    return true;
  }

 private:
  template <class T, class Getter>
  std::optional<T> single(Getter get) const {
    T value{};
    if (!succeeded(api_, get(node_, name_, &value))) return std::nullopt;
    return value;
  }

  template <class T, class Getter>
  std::optional<std::vector<T>> list(Getter get) const {
    size_t count = 0;
    if (!succeeded(api_, get(node_, name_, nullptr, &count))) return std::nullopt;
    std::vector<T> values(count);
    if (count > 0) check(api_, get(node_, name_, values.data(), &count));
    return values;
  }

  const Api& api_;
  const OrtKernelInfo* node_;
  const char* name_;
};

}  // namespace

std::optional<AttributeValue> find_attribute(const Api& api, const OrtKernelInfo* node,
                                             const Attribute& attribute) {
  const Getters get(api, node, attribute.name);
  if (const auto value = get.integer()) return AttributeValue::of_int(*value);
  if (const auto value = get.real()) return AttributeValue::of_float(*value);
  if (const auto value = get.string()) return AttributeValue::of_string(*value);

  const auto integers = get.integers();
  if (integers && !integers->empty()) return AttributeValue::of_ints(*integers);
  const auto reals = get.reals();
  if (reals && !reals->empty()) return AttributeValue::of_floats(*reals);

  const AttributeValue other{AttributeType::Other};
  if (get.is_tensor()) return other;
  if (!integers && !reals) return std::nullopt;
  if (integers && attribute.type == AttributeType::Ints) return AttributeValue::of_ints({});
  if (reals && attribute.type == AttributeType::Floats) return AttributeValue::of_floats({});
  return other;
}

}  // namespace ortops::ort
