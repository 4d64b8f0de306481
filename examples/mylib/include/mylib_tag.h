#pragma once

namespace mylib {
using Tag = signed char;
}
