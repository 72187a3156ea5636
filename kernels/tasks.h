// One row of work for each op: load from the tensors, call the geometry, store.
// gpu.cu runs a task in each thread and cpu.cpp runs them in a loop. All tensors are contiguous.
#pragma once
#include "geometry.h"

namespace cfa {

// A row can be shared by several lanes, which take its columns in turn. On a CPU there is one.
struct Task {
  Index row;
  int lane, lanes;
};

// points [N, K, 2] -> indices [N, K], counts [N]
template <class T>
FUNCTION void hull_task(Task t, const T* points, Index K, Index* indices, Index* counts) {
  const Hull hull(points + t.row * K * 2, K);
  for (int k = 0; k < K; ++k) indices[t.row * K + k] = k < hull.count ? hull.source[k] : -1;
  counts[t.row] = hull.count;
}

// points [N, K, 2] -> corners [N, 4, 2]
template <class T>
FUNCTION void rectangle_task(Task t, const T* points, Index K, Index by_moments, T* corners) {
  const Hull hull(points + t.row * K * 2, K);
  Point rectangle[4];
  by_moments ? moment_rect(hull, rectangle) : min_area_rect(hull, rectangle);
  T* out = corners + t.row * 8;
  for (int k = 0; k < 4; ++k) out[2 * k] = T(rectangle[k].x), out[2 * k + 1] = T(rectangle[k].y);
}

// points [N, K, 2], boxes [N, L, 2], wanted [N] or null -> values [N], gradients [N, K, 2] or null
template <class T>
FUNCTION void overlap_task(Task t, const T* points, Index K, const T* boxes, Index L,
                           const bool* wanted, Index enclose, T* values, T* gradients) {
  T* out = gradients ? gradients + t.row * K * 2 : nullptr;
  values[t.row] = 0;
  for (int k = 0; out && k < 2 * K; ++k) out[k] = 0;
  if (wanted && !wanted[t.row]) return;

  const Hull hull(points + t.row * K * 2, K), box(boxes + t.row * L * 2, L);
  Point gradient[MAX_POINTS + 1];
  for (int k = 0; k <= hull.count; ++k) gradient[k] = {0, 0};
  const double value = overlap(hull, box, enclose, out ? gradient : nullptr);
  values[t.row] = T(value);
  for (int k = 0; out && k < hull.count; ++k) {
    // The slope goes as 1 / size, so that of a vanishing shape can overflow. It then counts as flat.
    const T x = T(gradient[k].x), y = T(gradient[k].y);
    if (0 * x + 0 * y == 0) out[2 * hull.source[k]] = x, out[2 * hull.source[k] + 1] = y;
  }
  for (int k = 0; out && value != value && k < 2 * K; ++k) out[k] = T(value);
}

// Shapes that meet many others are wrapped once. An outline is area, count and corners, as doubles.
// points [S, L, 2] -> bounds [4, S], outlines [S, 2 + 2L]
template <class T>
FUNCTION void outline_task(Task t, const T* points, Index L, Index S, double* bounds,
                           double* outlines) {
  const Hull hull(points + t.row * L * 2, L);
  const Bounds box = bounds_of(points + t.row * L * 2, L);
  bounds[t.row] = box.left, bounds[S + t.row] = box.top;
  bounds[2 * S + t.row] = box.right, bounds[3 * S + t.row] = box.bottom;
  Point* out = (Point*)outlines + t.row * (L + 1);
  out[0] = {hull.area, double(hull.count)};
  for (int k = 0; k < hull.count; ++k) out[k + 1] = hull.corner[k];
}

struct Outlines {
  const double *bounds, *outlines;
  Index L, S;

  FUNCTION Bounds box(Index j) const {
    return {bounds[j], bounds[S + j], bounds[2 * S + j], bounds[3 * S + j]};
  }
  FUNCTION Polygon operator[](Index j) const {
    const Point* outline = (const Point*)outlines + j * (L + 1);
    return {outline + 1, int(outline[0].y), outline[0].x};
  }

  // Visits each of first, first + step, ... before `end` whose bounds meet `near`. Nearly all are
  // far, so a batch is dismissed at a time, which a CPU does with vector instructions.
  template <class Visit>
  FUNCTION void each_near(const Bounds near, Index first, Index end, int step, Visit visit) const {
    constexpr int batch = 16;
    for (; first < end; first += batch * step) {
      if (first + (batch - 1) * step < end) {
        Index far = 0;
        IN_PARALLEL(omp simd reduction(+ : far))
        for (Index k = 0; k < batch; ++k) far += apart(near, box(first + k * step));
        if (far == batch) continue;
      }
      for (Index j = first; j < smaller(first + batch * step, end); j += step)
        if (!apart(near, box(j))) visit(j);
    }
  }
};

// A row's points, whose hull is found only if some other shape comes near.
template <class T> struct LazyHull {
  const T* xy;
  Index K;
  Bounds box;
  bool wrapped = false;
  Hull hull;

  FUNCTION LazyHull(const T* points, Index row, Index K)
      : xy(points + row * K * 2), K(K), box(bounds_of(xy, K)) {}
  FUNCTION const Polygon& get() {
    if (!wrapped) hull.wrap(xy, K);
    wrapped = true;
    return hull;
  }
};

// points [N, K, 2], S outlines -> ious [N, S]
template <class T>
FUNCTION void pairwise_task(Task t, const T* points, Index K, const double* bounds,
                            const double* outlines, Index L, Index S, T* ious) {
  LazyHull<T> hull(points, t.row, K);
  const Outlines others = {bounds, outlines, L, S};
  T* row = ious + t.row * S;
  for (Index j = t.lane; j < S; j += t.lanes) row[j] = 0;
  others.each_near(hull.box, t.lane, S, t.lanes,
                   [&](Index j) { row[j] = T(overlap(hull.get(), others[j], false)); });
}

// Each of an image's N hulls against the first counts[image] of its M objects, with no N × M matrix.
// Overlaps are IoU, or with `enclose` max(CIoU, 0), and NaN counts as 0.
// -> best_object, best_overlap, total_overlap, best_iou [B, N]; object_iou [B, M], which starts at 0
template <class T>
FUNCTION void match_task(Task t, const T* points, Index N, Index K, const double* bounds,
                         const double* outlines, Index L, Index S, Index M, const Index* counts,
                         Index enclose, Index* best_object, T* best_overlap, T* total_overlap,
                         T* best_iou, T* object_iou) {
  LazyHull<T> hull(points, t.row, K);
  const Outlines objects = {bounds, outlines, L, S};
  const Index first = t.row / N * M, end = first + smaller(counts[t.row / N], M);
  Index winner = -1;
  T best = 0, total = 0, highest_iou = 0;
  objects.each_near(hull.box, first, end, 1, [&](Index j) {
    const T iou = T(overlap(hull.get(), objects[j], false));
    if (!(iou > 0)) return;
    raise_to(object_iou + j, iou);
    highest_iou = larger(highest_iou, iou);
    const T value = enclose ? larger(T(overlap(hull.get(), objects[j], true)), T(0)) : iou;
    total += value;
    if (value > best) best = value, winner = j - first;
  });
  best_object[t.row] = winner, best_overlap[t.row] = best;
  total_overlap[t.row] = total, best_iou[t.row] = highest_iou;
}

// After match_task: the last object whose highest IoU this hull attains, or -1. -> chosen_by [B, N]
template <class T>
FUNCTION void favourite_task(Task t, const T* points, Index N, Index K, const double* bounds,
                             const double* outlines, Index L, Index S, Index M,
                             const Index* counts, const T* best_iou, const T* object_iou,
                             Index* chosen_by) {
  chosen_by[t.row] = -1;
  const T reach = best_iou[t.row];
  if (!(reach > 0)) return;
  LazyHull<T> hull(points, t.row, K);
  const Outlines objects = {bounds, outlines, L, S};
  const Index first = t.row / N * M, end = first + smaller(counts[t.row / N], M);
  objects.each_near(hull.box, first, end, 1, [&](Index j) {
    if (object_iou[j] > reach || object_iou[j] == 0) return;
    if (T(overlap(hull.get(), objects[j], false)) == object_iou[j]) chosen_by[t.row] = j - first;
  });
}

// The rule of NMS: whether box i, if it is kept, removes box j.
FUNCTION bool suppresses(const Outlines& boxes, const Index* labels, double threshold, Index i,
                         Index j) {
  return labels[i] == labels[j] && !apart(boxes.box(i), boxes.box(j)) &&
         overlap(boxes[j], boxes[i], false) > threshold;
}

// NMS on a GPU, over S outlines in order of falling score. Bit i of row j says that i suppresses j.
// -> rivals [S, words], written only as far as the diagonal
FUNCTION void rivals_task(Task t, const double* bounds, const double* outlines, Index L, Index S,
                          const Index* labels, double threshold, Index words, Index* rivals) {
  const Outlines boxes = {bounds, outlines, L, S};
  for (Index word = t.lane; word * 64 < t.row; word += t.lanes) {
    unsigned long long bits = 0;
    for (Index i = word * 64; i < smaller(word * 64 + 64, t.row); ++i)
      if (suppresses(boxes, labels, threshold, i, t.row)) bits |= 1ull << (i % 64);
    rivals[t.row * words + word] = Index(bits);
  }
}

// One round of "keep a box unless a kept rival suppresses it". Each round settles at least one more
// box, and the only state that a round leaves unchanged is greedy NMS. kept [S] -> next [S]
FUNCTION void survive_task(Task t, const Index* rivals, Index words, const bool* kept, bool* next) {
  bool survives = true;
  for (Index word = 0; word * 64 < t.row && survives; ++word) {
    unsigned long long bits = rivals[t.row * words + word];
    for (Index i = word * 64; bits; bits >>= 1, ++i) survives &= !((bits & 1) && kept[i]);
  }
  next[t.row] = survives;
}

}  // namespace cfa
