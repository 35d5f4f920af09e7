#include "data.hpp"

#include <algorithm>
#include <fstream>
#include <random>
#include <set>
#include <sstream>
#include <stdexcept>

namespace byte_lm {
namespace {

constexpr std::size_t batch_size = 128;
constexpr std::size_t block_bytes = 256;
constexpr std::size_t held_out_every = 10;
constexpr std::size_t max_held_out_bytes = 8192;

std::string read_text(const std::filesystem::path& path) {
  std::set<std::filesystem::path> files;
  if (std::filesystem::is_directory(path)) {
    for (const auto& entry : std::filesystem::directory_iterator(path)) {
      if (entry.path().extension() == ".md") files.insert(entry.path());
    }
  } else {
    files.insert(path);
  }
  std::string text;
  for (const auto& file : files) {
    const std::ifstream in(file, std::ios::binary);
    if (!in) throw std::runtime_error(file.string() + ": cannot be read");
    text += (std::ostringstream() << in.rdbuf()).str();
  }
  return text;
}

Example example_at(const std::string& text, std::size_t start) {
  Example example{};
  std::copy_n(&text[start], context_bytes, example.context.begin());
  example.next = static_cast<std::uint8_t>(text[start + context_bytes]);
  return example;
}

}  // namespace

Dataset::Dataset(const std::filesystem::path& path, int rank, int world_size)
    : rank_(rank), world_size_(world_size) {
  const std::string text = read_text(path);
  if (text.size() < held_out_every * block_bytes) {
    throw std::runtime_error(path.string() + ": too little text; give at least " +
                             std::to_string(held_out_every * block_bytes) + " bytes");
  }
  for (std::size_t block = 0; block * block_bytes < text.size(); ++block) {
    const bool hold = block % held_out_every == 0 && held_out_.size() < max_held_out_bytes;
    (hold ? held_out_ : training_).append(text, block * block_bytes, block_bytes);
  }
}

std::vector<Example> Dataset::training_batch(std::int64_t step) const {
  std::mt19937_64 random(step);
  std::vector<Example> batch;
  for (std::size_t i = 0; i < batch_size; ++i) {
    const std::size_t start = random() % (training_.size() - context_bytes);
    if (i % world_size_ == rank_) batch.push_back(example_at(training_, start));
  }
  return batch;
}

std::vector<Example> Dataset::held_out() const {
  std::vector<Example> examples;
  for (std::size_t start = rank_; start + context_bytes < held_out_.size(); start += world_size_) {
    examples.push_back(example_at(held_out_, start));
  }
  return examples;
}

}  // namespace byte_lm
