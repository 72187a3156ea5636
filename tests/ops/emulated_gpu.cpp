// Builds kernels/gpu.cu for the host and runs its threads one after another, so that the code that
// launches it can be tested on any machine. ENTRIES lists the kernels that the source defines.
#include <cstring>
#include <string>
#include <tuple>
#include <type_traits>

struct Axis {
  unsigned x;
} blockIdx, blockDim, threadIdx;

#define __global__
#include "kernels.cu"

// As NumPy spells it. Any other type of parameter fails to compile.
template <class A> constexpr char kind() {
  static_assert(sizeof(A) == 8);
  return std::is_pointer_v<A> ? 'u' : std::is_floating_point_v<A> ? 'f' : 'i';
}

template <class A> A take(const char*& bytes) {
  A value;
  std::memcpy(&value, bytes, 8), bytes += 8;
  return value;
}

template <class... A>
bool run(void (*kernel)(A...), const char* kinds, const char* bytes, int blocks, int threads) {
  if (std::string{kind<A>()...} != kinds) return false;
  const std::tuple<A...> arguments{take<A>(bytes)...};
  blockDim.x = threads;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;)  // backwards: a GPU promises no order
    for (threadIdx.x = threads; threadIdx.x-- > 0;) std::apply(kernel, arguments);
  return true;
}

#define ENTRY(kernel) \
  if (!std::strcmp(name, #kernel)) return run(kernel, kinds, bytes, blocks, threads);

extern "C" bool launch(const char* name, const char* kinds, const char* bytes, int blocks,
                       int threads) {
  ENTRIES
  return false;
}
