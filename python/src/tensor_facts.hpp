// Where a torch tensor is, and the number that its bytes hold.
#pragma once

#include <nanobind/ndarray.h>

#include <optional>
#include <span>

#include "interpreter.hpp"
#include "stepwatch/detail/device.hpp"

namespace stepwatch::python {

struct NumberType {
  const char* torch_name;
  nb::dlpack::dtype_code code;
  std::uint8_t bytes;
  detail::CellReader reader;
};
/// The types that are read without torch. The usual ones come first.
std::span<const NumberType> number_types();
/// By its index there.
nb::handle torch_dtype(std::size_t type);

struct TensorFacts {
  /// To torch, a ROCm device is a CUDA one.
  enum class Place : std::uint8_t { cpu, cuda, xpu, other };

  Place place = Place::other;
  int device_index = 0;
  /// Its index in `number_types`, if it is there and the tensor has one element.
  std::optional<std::size_t> type{};
  int dimensions = 0;
  const char* address = nullptr;  ///< If it is known.
};

/// Of a tensor that is no subclass.
TensorFacts facts_of(nb::handle tensor);

struct TensorShape {
  int dimensions = 0;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  bool is_one_number = true;
  bool is_plain = true;    ///< It is no subclass.
  bool holds_ids = false;  ///< Integers of a type that an embedding takes.
};

/// Nothing for an object that is no tensor, or whose lengths are symbolic or ragged.
std::optional<TensorShape> shape_of(nb::handle object);

/// Reads a CPU tensor where it lies, which is quicker than item(). Nothing for an unusual one.
std::optional<Number> read_in_place(nb::handle tensor, const TensorFacts& facts);

}  // namespace stepwatch::python
