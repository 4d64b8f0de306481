#pragma once

#include <mylib_tag.h>

namespace mylib {

enum class DType : Tag {
  BF16,
  E4M3,
  E5M2,
#if WITH_FP4
  E2M1,
#endif
};

}  // namespace mylib
