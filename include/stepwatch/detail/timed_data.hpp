// What `Run::data` returns. Its name is not part of the public interface.
#pragma once

#include <functional>
#include <iterator>
#include <optional>
#include <ranges>
#include <type_traits>
#include <utility>

namespace stepwatch::detail {

/// `Range` is a reference, or else it is owned.
template <class Run, class Range>
class TimedData {
 public:
  TimedData(Run& run, Range&& range) : run_(&run), range_(std::forward<Range>(range)) {}

  class Iterator {
    using Reference = std::ranges::range_reference_t<Range>;
    using Item = std::remove_reference_t<Reference>;
    using Held = std::conditional_t<std::is_lvalue_reference_v<Reference>,
                                    std::reference_wrapper<Item>, std::remove_cv_t<Item>>;

   public:
    using value_type = std::ranges::range_value_t<Range>;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(TimedData& data) : data_(&data), place_(std::ranges::begin(data.range_)) {
      read();
    }

    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): as with any iterator, not at the end.
    Item& operator*() const { return *item_; }
    Iterator& operator++() {
      const auto wait = data_->run_->phase("data");
      item_.reset();
      ++place_;
      read();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !item_; }

   private:
    // A lazy range does its work when it is read, so that is part of the fetch.
    void read() {
      if (place_ != std::ranges::end(data_->range_)) item_.emplace(*place_);
    }

    TimedData* data_;
    std::ranges::iterator_t<Range> place_;
    mutable std::optional<Held> item_;
  };

  Iterator begin() {
    const auto wait = run_->phase("data");
    return Iterator(*this);
  }
  std::default_sentinel_t end() const { return {}; }

 private:
  Run* run_;
  Range range_;
};

}  // namespace stepwatch::detail
