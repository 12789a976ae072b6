#include "core/error.h"

#include <new>

namespace ortops {

std::string text(std::string_view words) { return std::string(words); }

std::string text(int64_t number) { return std::to_string(number); }

std::string text(const std::vector<int64_t>& numbers) {
  std::string joined;
  for (int64_t number : numbers) {
    if (!joined.empty()) joined += ",";
    joined += text(number);
  }
  return "[" + joined + "]";
}

void throw_joined(std::initializer_list<std::string> parts) {
  std::string message;
  for (const std::string& part : parts) message += part;
  throw Error(message);
}

std::string describe_failure(std::string_view op) {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return text(op) + ": out of memory";
  } catch (const std::length_error&) {
    return text(op) + ": out of memory";
  } catch (const std::exception& error) {
    return text(op) + ": " + error.what();
  }
}

}  // namespace ortops
