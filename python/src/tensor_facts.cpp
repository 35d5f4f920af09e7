#include "tensor_facts.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace stepwatch::python {
namespace {

using detail::Cell;
using detail::read_cell;
using Place = TensorFacts::Place;

std::uint16_t first_16_bits(const Cell& cell) {
  return static_cast<std::uint16_t>(std::get<std::int64_t>(read_cell<std::uint16_t>(cell)));
}

Number read_bfloat16(const Cell& cell) {
  return double{std::bit_cast<float>(std::uint32_t{first_16_bits(cell)} << 16)};
}

// A sign, five bits of exponent and ten of fraction.
Number read_float16(const Cell& cell) {
  const std::uint16_t bits = first_16_bits(cell);
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double size = std::ldexp(exponent == 0 ? fraction : fraction + 1024, std::max(exponent, 1) - 25);
  if (exponent == 31) size = fraction == 0 ? HUGE_VAL : NAN;
  return bits >> 15 != 0 ? -size : size;
}

using Code = nb::dlpack::dtype_code;
constexpr auto known_types = std::to_array<NumberType>({
    {"float32", Code::Float, 4, read_cell<float>},
    {"int64", Code::Int, 8, read_cell<std::int64_t>},
    {"bfloat16", Code::Bfloat, 2, read_bfloat16},
    {"float16", Code::Float, 2, read_float16},
    {"float64", Code::Float, 8, read_cell<double>},
    {"int32", Code::Int, 4, read_cell<std::int32_t>},
    {"int16", Code::Int, 2, read_cell<std::int16_t>},
    {"int8", Code::Int, 1, read_cell<std::int8_t>},
    {"uint8", Code::UInt, 1, read_cell<std::uint8_t>},
    {"bool", Code::Bool, 1, read_cell<std::uint8_t>},
});

// DLPack's table of functions, which a tensor's class offers to C code. Version 1 only ever grows.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* older;
  std::array<void (*)(), 3> not_used;
  int (*describe)(void* tensor, nb::dlpack::dltensor* description);
};

const ExchangeApi* find_exchange_api(nb::handle type) {
  constexpr const char* capsule_name = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), capsule_name) == 0) return nullptr;
  const auto* api = static_cast<ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), capsule_name));
  return api->major_version == 1 && api->describe != nullptr ? api : nullptr;
}

// One call, where each attribute would be one. It needs torch 2.10, and a dense tensor.
bool describe_tensor(nb::handle object, nb::dlpack::dltensor& tensor) {
  static const ExchangeApi* const api = find_exchange_api(object.type());
  if (api == nullptr) return false;
  if (api->describe(object.ptr(), &tensor) == 0) return true;
  PyErr_Clear();
  return false;
}

TensorShape shape_from(std::span<const std::int64_t> lengths, bool is_plain, bool holds_ids) {
  return {static_cast<int>(lengths.size()),
          lengths.empty() ? 1 : lengths[0],
          lengths.size() < 2 ? 1 : lengths[1],
          std::ranges::count(lengths, 1) == std::ssize(lengths),
          is_plain,
          holds_ids};
}

std::optional<TensorFacts> ask_dlpack(nb::handle object) {
  nb::dlpack::dltensor tensor;
  if (!describe_tensor(object, tensor)) return std::nullopt;
  TensorFacts facts{.device_index = tensor.device.device_id,
                    .dimensions = tensor.ndim,
                    .address = static_cast<const char*>(tensor.data) + tensor.byte_offset};
  const int device = tensor.device.device_type;
  if (device == nb::device::cpu::value) facts.place = Place::cpu;
  if (device == nb::device::cuda::value || device == nb::device::rocm::value)
    facts.place = Place::cuda;
  if (device == nb::device::oneapi::value) return std::nullopt;  // Its ids are not torch's.
  if (std::count(tensor.shape, tensor.shape + tensor.ndim, 1) != tensor.ndim) return facts;
  for (std::size_t i = 0; i < known_types.size() && !facts.type; ++i) {
    const auto code = static_cast<std::uint8_t>(known_types[i].code);
    if (tensor.dtype.code == code && tensor.dtype.bits == 8 * known_types[i].bytes) facts.type = i;
  }
  return facts;
}

TensorFacts ask_attributes(nb::handle tensor) {
  static const std::array places = {interned("is_cpu"), interned("is_cuda"), interned("is_xpu")};
  static const nb::handle get_device = interned("get_device");
  static const nb::handle numel = interned("numel");
  static const nb::handle dtype = interned("dtype");
  static const nb::handle ndim = interned("ndim");
  const auto* place = std::ranges::find_if(
      places, [&](nb::handle name) { return nb::getattr(tensor, name).is(Py_True); });
  TensorFacts facts{.place = static_cast<Place>(place - places.begin())};
  if (facts.place == Place::cpu || facts.place == Place::other) return facts;
  facts.device_index = nb::cast<int>(call_method(get_device, {tensor}));
  facts.dimensions = nb::cast<int>(nb::getattr(tensor, ndim));
  if (facts.dimensions > 0 && nb::cast<std::int64_t>(call_method(numel, {tensor})) != 1)
    return facts;
  const nb::object own = nb::getattr(tensor, dtype);
  for (std::size_t i = 0; i < known_types.size() && !facts.type; ++i) {
    if (own.is(torch_dtype(i))) facts.type = i;
  }
  return facts;
}

}  // namespace

std::span<const NumberType> number_types() { return known_types; }

nb::handle torch_dtype(std::size_t type) {
  static std::array<nb::handle, known_types.size()> found;
  if (!found[type].is_valid())
    found[type] =
        nb::getattr(nb::module_::import_("torch"), known_types[type].torch_name).release();
  return found[type];
}

TensorFacts facts_of(nb::handle tensor) {
  const auto facts = ask_dlpack(tensor);
  return facts ? *facts : ask_attributes(tensor);
}

std::optional<TensorShape> shape_of(nb::handle object) {
  static const nb::handle plain_type =
      nb::getattr(nb::module_::import_("torch"), "Tensor").release();
  if (PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(plain_type.ptr())) == 0)
    return std::nullopt;
  if (nb::dlpack::dltensor tensor;
      object.type().is(plain_type) && describe_tensor(object, tensor)) {
    const bool holds_ids =
        tensor.dtype.code == static_cast<std::uint8_t>(Code::Int) && tensor.dtype.bits >= 32;
    return shape_from({tensor.shape, static_cast<std::size_t>(tensor.ndim)}, true, holds_ids);
  }
  if (object.attr("is_nested").is(Py_True)) return std::nullopt;
  std::vector<std::int64_t> lengths;
  for (const nb::handle length : nb::object(object.attr("shape"))) {
    if (!PyLong_CheckExact(length.ptr())) return std::nullopt;
    lengths.push_back(nb::cast<std::int64_t>(length));
  }
  const std::string type = nb::str(nb::object(object.attr("dtype"))).c_str();
  return shape_from(lengths, object.type().is(plain_type),
                    type == "torch.int64" || type == "torch.int32");
}

std::optional<Number> read_in_place(nb::handle tensor, const TensorFacts& facts) {
  static const nb::handle is_neg = interned("is_neg");
  static const nb::handle base = interned("_base");
  static const nb::handle storage_offset = interned("storage_offset");
  if (!facts.type || facts.address == nullptr) return std::nullopt;
  const NumberType& type = known_types[*facts.type];
  // If its storage has been freed, as FSDP does, its address is only its offset, and so is low.
  constexpr std::uintptr_t terabyte = std::uintptr_t{1} << 40;
  const auto address = reinterpret_cast<std::uintptr_t>(facts.address);
  if (address < terabyte &&
      address <= nb::cast<std::uintptr_t>(call_method(storage_offset, {tensor})) * type.bytes)
    return std::nullopt;
  // A view, such as the imaginary part of a conjugate, may stand for the negative of its bytes.
  // Asking is slow, and a tensor that has no base and starts an allocation is no such part.
  constexpr std::uintptr_t allocation_alignment = 64;
  const bool whole =
      address % allocation_alignment == 0 && nb::getattr(tensor, base, tensor).is_none();
  if (!whole && call_method(is_neg, {tensor}).is(Py_True)) return std::nullopt;
  Cell cell = 0;
  std::memcpy(&cell, facts.address, type.bytes);
  return type.reader(cell);
}

}  // namespace stepwatch::python
