// Reads features at a hull's points: the gathering half of a deformable convolution, over all
// pyramid levels at once. Bilinear, with zeros outside the map.
//
// features [B, N, C] holds every level's cells, row by row. cells [N, 5] gives each cell's level (its
// first cell, height and width) and its own column and row. offsets [B, N, K, 2] are (x, y) in cells.
#pragma once
#include "tasks.h"

namespace cfa {

// The four cells around a point, and the weight of each along x and along y.
template <class T> struct Neighbours {
  Index cell[4];
  T x_weight[2], y_weight[2], x_slope[2], y_slope[2];

  FUNCTION Neighbours(const Index* home, Index image_start, const T* offset) {
    const Index height = home[1], width = home[2];
    Index columns[2], rows[2];
    straddle(T(home[3]) + offset[0], width, columns, x_weight, x_slope);
    straddle(T(home[4]) + offset[1], height, rows, y_weight, y_slope);
    for (int n = 0; n < 4; ++n)
      cell[n] = image_start + home[0] + rows[n / 2] * width + columns[n % 2];
  }

  // A neighbour outside the map gets weight 0 and a safe index, so the loops below never branch.
  static FUNCTION void straddle(T position, Index size, Index* index, T* weight, T* slope) {
    const T near = smaller(larger(position, T(-2)), T(size));  // also tames NaN
    const Index low = Index(double(near) + 2) - 2;
    const T share = near - T(low) + 0 * position;  // and gives it back
    for (int side = 0; side < 2; ++side) {
      const bool inside = low + side >= 0 && low + side < size;
      index[side] = inside ? low + side : 0;
      weight[side] = T(inside) * (side ? share : 1 - share);
      slope[side] = T(inside) * (side ? 1 : -1);
    }
  }

  FUNCTION T weight(int n) const { return x_weight[n % 2] * y_weight[n / 2]; }
};

// -> samples [B, N, K, C]
template <class T>
FUNCTION void sample_task(Task t, const T* features, const Index* cells, const T* offsets, Index N,
                          Index K, Index C, T* samples) {
  const Index home = t.row % N;
  for (Index point = t.row * K; point < (t.row + 1) * K; ++point) {
    const Neighbours<T> around(cells + home * 5, t.row - home, offsets + point * 2);
    const T *a = features + around.cell[0] * C, *b = features + around.cell[1] * C;
    const T *c = features + around.cell[2] * C, *d = features + around.cell[3] * C;
    const T wa = around.weight(0), wb = around.weight(1);
    const T wc = around.weight(2), wd = around.weight(3);
    T* out = samples + point * C;
    IN_PARALLEL(omp simd)
    for (Index i = t.lane; i < C; i += t.lanes)
      out[i] = wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i];
  }
}

// by_samples [B, N, K, C] -> by_features [B, N, C], by_offsets [B, N, K, 2], which both start at 0
template <class T>
FUNCTION void unsample_task(Task t, const T* features, const Index* cells, const T* offsets,
                            Index N, Index K, Index C, const T* by_samples, T* by_features,
                            T* by_offsets) {
  const Index home = t.row % N;
  for (Index point = t.row * K; point < (t.row + 1) * K; ++point) {
    const Neighbours<T> around(cells + home * 5, t.row - home, offsets + point * 2);
    const T* incoming = by_samples + point * C;
    const T *a = features + around.cell[0] * C, *b = features + around.cell[1] * C;
    const T *c = features + around.cell[2] * C, *d = features + around.cell[3] * C;
    T xs[4], ys[4];
    for (int n = 0; n < 4; ++n) {
      xs[n] = around.x_slope[n % 2] * around.y_weight[n / 2];
      ys[n] = around.x_weight[n % 2] * around.y_slope[n / 2];
    }
    T by_x = 0, by_y = 0;
    IN_PARALLEL(omp simd reduction(+ : by_x, by_y))
    for (Index i = t.lane; i < C; i += t.lanes) {
      by_x += incoming[i] * (xs[0] * a[i] + xs[1] * b[i] + xs[2] * c[i] + xs[3] * d[i]);
      by_y += incoming[i] * (ys[0] * a[i] + ys[1] * b[i] + ys[2] * c[i] + ys[3] * d[i]);
    }
    add_to(by_offsets + point * 2, by_x), add_to(by_offsets + point * 2 + 1, by_y);
    for (int n = 0; n < 4; ++n) {
      const T weight = around.weight(n);
      T* total = by_features + around.cell[n] * C;
      IN_PARALLEL(omp simd)
      for (Index i = t.lane; i < C; i += t.lanes) add_to(total + i, weight * incoming[i]);
    }
  }
}

}  // namespace cfa
