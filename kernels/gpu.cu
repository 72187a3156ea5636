// The GPU's entry points: find the row, check the bound, run its task.
// CuPy compiles this file at run time, with SCALAR, MAX_POINTS and LANES defined.
#include "sampling.h"
#include "tasks.h"

using namespace cfa;
using T = SCALAR;

#define KERNEL extern "C" __global__ void

FUNCTION Task own_task(int lanes) {
  const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  return {thread / lanes, int(thread % lanes), lanes};
}

KERNEL hull(Index rows, const T* points, Index K, Index* indices, Index* counts) {
  const Task t = own_task(1);
  if (t.row < rows) hull_task(t, points, K, indices, counts);
}

KERNEL rectangle(Index rows, const T* points, Index K, Index by_moments, T* corners) {
  const Task t = own_task(1);
  if (t.row < rows) rectangle_task(t, points, K, by_moments, corners);
}

KERNEL overlaps(Index rows, const T* points, Index K, const T* boxes, Index L, const bool* wanted,
                Index enclose, T* values, T* gradients) {
  const Task t = own_task(1);
  if (t.row < rows) overlap_task(t, points, K, boxes, L, wanted, enclose, values, gradients);
}

KERNEL outline(Index rows, const T* points, Index L, Index S, double* bounds, double* outlines) {
  const Task t = own_task(1);
  if (t.row < rows) outline_task(t, points, L, S, bounds, outlines);
}

KERNEL pairwise(Index rows, const T* points, Index K, const double* bounds, const double* outlines,
                Index L, Index S, T* ious) {
  const Task t = own_task(LANES);
  if (t.row < rows) pairwise_task(t, points, K, bounds, outlines, L, S, ious);
}

KERNEL match(Index rows, const T* points, Index N, Index K, const double* bounds,
             const double* outlines, Index L, Index S, Index M, const Index* counts, Index enclose,
             Index* best_object, T* best_overlap, T* total_overlap, T* best_iou, T* object_iou) {
  const Task t = own_task(1);
  if (t.row < rows)
    match_task(t, points, N, K, bounds, outlines, L, S, M, counts, enclose, best_object,
               best_overlap, total_overlap, best_iou, object_iou);
}

KERNEL favourite(Index rows, const T* points, Index N, Index K, const double* bounds,
                 const double* outlines, Index L, Index S, Index M, const Index* counts,
                 const T* best_iou, const T* object_iou, Index* chosen_by) {
  const Task t = own_task(1);
  if (t.row < rows)
    favourite_task(t, points, N, K, bounds, outlines, L, S, M, counts, best_iou, object_iou,
                   chosen_by);
}

KERNEL rivals(Index rows, const double* bounds, const double* outlines, Index L, Index S,
              const Index* labels, double threshold, Index words, Index* table) {
  const Task t = own_task(LANES);
  if (t.row < rows) rivals_task(t, bounds, outlines, L, S, labels, threshold, words, table);
}

KERNEL survive(Index rows, const Index* table, Index words, const bool* kept, bool* next) {
  const Task t = own_task(1);
  if (t.row < rows) survive_task(t, table, words, kept, next);
}

KERNEL sample(Index rows, const T* features, const Index* cells, const T* offsets, Index N, Index K,
              Index C, T* samples) {
  const Task t = own_task(LANES);
  if (t.row < rows) sample_task(t, features, cells, offsets, N, K, C, samples);
}

KERNEL unsample(Index rows, const T* features, const Index* cells, const T* offsets, Index N,
                Index K, Index C, const T* by_samples, T* by_features, T* by_offsets) {
  const Task t = own_task(LANES);
  if (t.row < rows)
    unsample_task(t, features, cells, offsets, N, K, C, by_samples, by_features, by_offsets);
}
