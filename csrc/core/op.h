// How an op is declared: its signature, which hosts enforce, and the form of a valid request.
//
// The library only stores that form; the fuzzer in tests/native draws its requests from it. It is
// written in this notation:
//
//   expression   Integers and the names of the op's sizes, with + - and *, as in "3*H+1".
//   shape        Expressions with commas between them: "K+2,K". A scalar's is "".
//   values       Equally likely choices, each an expression or an inclusive range: "-1|T..T+2".
//                They may also name an earlier integer attribute or scalar input. Attributes come
//                before inputs.
//
// An op on sequences has the sizes B (sequences) and T (padded steps). Then N is the number of
// packed rows, and "rows" in a shape stands for "N" if offsets are given and for "B,T" if not.
#pragma once

#include <memory>

#include "core/attribute.h"
#include "core/call.h"

namespace ortops {

// What the elements of an input or output are.
enum class Content {
  Anything,       // Only ever copied.
  Integers,       // Within Port::values.
  Rising,         // Two integers within Port::values, of which the second is the larger.
  Finite,         // Floating point.
  Scores,         // Finite or -inf.
  Probabilities,  // Of an output: from 0 to 1.
  Lengths,        // At most one of these three is given.
  Offsets,
  Mask,
  Lod,        // L levels, of which the coarsest has B sequences.
  LodSplits,  // Where those levels start.
};

// An input or an output.
struct Port {
  const char* name;
  DType type;
  const char* shape = nullptr;  // Of an input, unless its content settles it.
  bool is_optional = false;
  Content content = Content::Anything;
  const char* values = nullptr;
  const char* companion = nullptr;  // An earlier input, without which this one is refused.

  Port& optional() {
    is_optional = true;
    return *this;
  }
  Port& only_with(const char* input) {
    companion = input;
    return optional();
  }
  Port& holding(Content what) {
    content = what;
    return *this;
  }
  Port& within(const char* valid) {
    values = valid;
    return holding(Content::Integers);
  }
};

// A name for use in shapes and values, and the values that are worth trying for it.
struct Size {
  const char* name;
  const char* values;
};

// A node of a model, ready to run.
class Kernel {
 public:
  virtual ~Kernel() = default;
  // Called from many threads at once.
  virtual void run(Call& call) const = 0;
};

class Node;
using KernelFactory = std::unique_ptr<Kernel> (*)(const Node&);

// One typed overload of an op. No two ops share a name, whatever their versions.
struct Op {
  Op(const char* name, int since_version, KernelFactory create);

  // Each adds one to the end of its list.
  Port& input(const char* name, DType type, const char* shape = nullptr);
  Port& output(const char* name, DType type);
  Attribute& attribute(const char* name, AttributeValue default_value);
  Attribute& required_attribute(const char* name, AttributeType type);
  void size(const char* name, const char* values);

  const char* name;
  // The domain version that introduced the op. Every later version has it too.
  int since_version;
  KernelFactory create;
  // Whether every instruction set gives the same bits.
  bool is_exact = true;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Attribute> attributes;
  std::vector<Size> sizes;
};

// Defined by the list in ops.cc.
const std::vector<Op>& all_ops();

// A node's fixed properties, which a host supplies. Valid only while its kernel is being created.
class Node {
 public:
  // Checks every attribute that the op declares, and then asks the op for a kernel.
  std::unique_ptr<Kernel> create_kernel();

  // A declared attribute's value, or its default.
  int64_t integer(const char* attribute) const;
  float real(const char* attribute) const;
  const std::string& string(const char* attribute) const;
  const std::vector<int64_t>& integers(const char* attribute) const;
  const std::vector<float>& reals(const char* attribute) const;

  // Whether the input holds the same values in every call.
  virtual bool is_constant(size_t input) const = 0;

 protected:
  explicit Node(const Op& op) : op_(op) {}
  ~Node() = default;

  // What the node has under the attribute's name, of whatever type.
  virtual std::optional<AttributeValue> find(const Attribute& attribute) const = 0;

  const Op& op_;

 private:
  const AttributeValue& value_of(std::string_view attribute, AttributeType type) const;

  std::vector<AttributeValue> values_;  // In the order of op_.attributes.
};

// The factory of a Kernel class that is constructed from its node.
template <class Class>
std::unique_ptr<Kernel> make_kernel(const Node& node) {
  return std::unique_ptr<Kernel>(new Class(node));
}

// The Kernel class of an op that needs nothing from its node.
template <void (*kRun)(Call&)>
class Stateless final : public Kernel {
 public:
  explicit Stateless(const Node&) {}
  void run(Call& call) const override { kRun(call); }
};

}  // namespace ortops
