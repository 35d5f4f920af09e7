// What a trainer says of a micro-batch or a step.
#pragma once

#include <concepts>
#include <cstdint>
#include <future>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "stepwatch/pending.hpp"

namespace stepwatch {

namespace detail {
class Amount;
class Producer;
}  // namespace detail

/// A number, a number that is not ready yet, or nothing.
class Value {
 public:
  Value() = default;
  Value(std::nullopt_t) {}
  template <std::floating_point T>
  Value(T number) : type_(Type::real), real_(static_cast<double>(number)) {}
  template <std::integral T>
  Value(T number) : type_(Type::integer), integer_(static_cast<std::int64_t>(number)) {
    if constexpr (std::numeric_limits<T>::digits > 63) {
      if (integer_ < 0) *this = Value(static_cast<double>(number));
    }
  }
  /// The number at `index` of `pending`, or with `Values::steps` the `count` numbers from there on.
  /// A null pointer means nothing.
  template <std::derived_from<Pending> T>
  Value(std::shared_ptr<T> pending, std::uint32_t index = 0, std::uint32_t count = 1)
      : type_(pending ? Type::pending : Type::absent),
        index_(index),
        integer_(count),
        pending_(std::move(pending)) {}
  Value(std::shared_future<double> future);
  /// A number for each of `Values::steps`.
  Value(std::vector<double> numbers);

 private:
  friend class detail::Amount;
  friend class detail::Producer;
  enum class Type : std::uint8_t { absent, real, integer, pending };

  Type type_ = Type::absent;
  std::uint32_t index_ = 0;
  union {
    double real_;
    std::int64_t integer_ = 0;
  };
  std::shared_ptr<Pending> pending_;
};

/// A value with a name of the user's choice. The name is copied when it is first seen.
struct Extra {
  std::string_view name;
  Value value;
};

/// The arguments of `add` and `step`. All are optional.
struct Values {
  Value loss{};           ///< Nats: the mean per loss token.
  Value loss_sum{};       ///< Nats: the sum over loss tokens, in place of `loss`.
  Value tokens{};         ///< Real tokens processed.
  Value samples{};        ///< Examples processed.
  Value loss_tokens{};    ///< The loss's weight; by default `tokens`, else `samples`, else 1.
  Value padded_tokens{};  ///< Tokens that the hardware computed; by default `tokens`.
  Value flops{};          ///< By default `padded_tokens` times the run's `flops_per_token`.
  Value bytes{};          ///< Bytes of text behind the loss tokens.
  Value nats{};           ///< The numerator of bits per byte, where it is not the loss sum.
  Value wait{};           ///< Work to wait for; not logged.
  std::initializer_list<Extra> extras{};
  std::optional<std::int64_t> step{};  ///< For `step` only: its number, above the last one.
  /// For `step` only: the call did this many steps, which share its time and its counts evenly. The
  /// loss and extras are one number, or one for each. `step` is then the last one's number.
  std::int64_t steps = 1;
};

}  // namespace stepwatch
