// The few words that differ between a CPU compiler and NVRTC, which has no standard library.
#pragma once

#ifdef __CUDACC_RTC__
#define FUNCTION __device__ inline
#define IN_PARALLEL(hint)
#else
#include <atomic>
#include <cmath>
#define FUNCTION inline
#define IN_PARALLEL(hint) _Pragma(#hint)
#endif

namespace cfa {

using Index = long long;

#ifdef __CUDACC_RTC__

FUNCTION double infinity() { return __longlong_as_double(0x7ff0000000000000); }
FUNCTION double not_a_number() { return __longlong_as_double(0x7ff8000000000000); }

template <class T> FUNCTION void add_to(T* total, T value) { atomicAdd(total, value); }

// Numbers that are not negative have the same order as their bits.
FUNCTION void raise_to(float* best, float value) { atomicMax((int*)best, __float_as_int(value)); }
FUNCTION void raise_to(double* best, double value) {
  atomicMax((long long*)best, __double_as_longlong(value));
}

#else

using std::sqrt;

inline double infinity() { return INFINITY; }
inline double not_a_number() { return NAN; }

// Not atomic: the CPU gives all tasks that add to one image to one thread, which is also repeatable.
template <class T> inline void add_to(T* total, T value) { *total += value; }

template <class T> inline void raise_to(T* best, T value) {
  auto* shared = reinterpret_cast<std::atomic<T>*>(best);
  T seen = shared->load(std::memory_order_relaxed);
  while (seen < value && !shared->compare_exchange_weak(seen, value, std::memory_order_relaxed)) {}
}

#endif

template <class T> FUNCTION T smaller(T a, T b) { return a < b ? a : b; }
template <class T> FUNCTION T larger(T a, T b) { return a > b ? a : b; }

}  // namespace cfa
