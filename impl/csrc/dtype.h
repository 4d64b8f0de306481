// The dtype tags that cross between Python and C++.
#pragma once

namespace refquant {

// Checkpoints store these values: append members, never renumber them.
enum class DType : int {
  kByte = 0,
  kInt16 = 1,
  kInt32 = 2,
  kInt64 = 3,
  kFloat32 = 4,
  kFloat16 = 5,
  kBFloat16 = 6,
  kFloat8E4M3 = 7,
  kFloat8E5M2 = 8,
  kFloat8E8M0 = 9,
  kFloat4E2M1 = 10,
  kFloat6E2M3 = 11,
  kFloat6E3M2 = 12,
  kInt8 = 13,
  kInt4 = 14,
};

// Values are dense, so a tag can index a table of this size.
inline constexpr int kDTypeCount = 15;

constexpr int bits(DType dtype) {
  switch (dtype) {
    case DType::kFloat4E2M1:
    case DType::kInt4:
      return 4;
    case DType::kFloat6E2M3:
    case DType::kFloat6E3M2:
      return 6;
    case DType::kByte:
    case DType::kInt8:
    case DType::kFloat8E4M3:
    case DType::kFloat8E5M2:
    case DType::kFloat8E8M0:
      return 8;
    case DType::kInt16:
    case DType::kFloat16:
    case DType::kBFloat16:
      return 16;
    case DType::kInt32:
    case DType::kFloat32:
      return 32;
    case DType::kInt64:
      return 64;
  }
  return 0;
}

}  // namespace refquant
