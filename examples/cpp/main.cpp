// Trains in one process:  byte_lm --text book.txt
#include <exception>
#include <iostream>

#include "train.hpp"

int main(int argc, char** argv) {
  try {
    if (const auto settings = byte_lm::parse_settings(argc, argv)) byte_lm::train(*settings, {});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "byte_lm: " << error.what() << '\n';
    return 1;
  }
}
