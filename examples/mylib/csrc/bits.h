#pragma once

namespace mylib {

enum class Format { BF16, E4M3, E5M2, E2M1 };

constexpr int bits(Format format) {
  switch (format) {
    case Format::BF16: return 16;
    case Format::E4M3:
    case Format::E5M2: return 8;
    case Format::E2M1: return 4;
  }
  return 0;
}

}  // namespace mylib
