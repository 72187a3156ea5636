// The CPU's entry points: the same tasks as gpu.cu, in threaded loops, over NumPy arrays.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>

#include <thread>
#include <type_traits>

#include "grid.h"
#include "sampling.h"
#include "tasks.h"

namespace nb = nanobind;
using namespace cfa;

// Where the loader can choose, the loops also come in a version for wider vectors.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define WIDE __attribute__((flatten, target_clones("avx2", "default")))
#else
#define WIDE
#endif

template <class T> using Array = nb::ndarray<T, nb::c_contig, nb::device::cpu>;

template <auto task, class... Args> WIDE void run_rows(Index begin, Index end, Args... args) {
  for (Index row = begin; row < end; ++row) task(Task{row, 0, 1}, args...);
}

// Threads take `grain` rows at a time. OpenMP shares torch's threads, which would otherwise spin
// against ours; elsewhere a second OpenMP runtime beside torch's is a known cause of crashes.
template <class Work> void in_threads(Index rows, Index grain, int threads, Work work) {
  std::atomic<Index> next{0};
  auto worker = [&] {
    for (Index begin; (begin = next.fetch_add(grain)) < rows;)
      work(begin, smaller(begin + grain, rows));
  };
  threads = int(smaller<Index>(threads, (rows + grain - 1) / grain));
  if (threads <= 1) return worker();
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)
  worker();
#else
  std::vector<std::thread> others;
  for (int k = 1; k < threads; ++k) others.emplace_back(worker);
  worker();
  for (auto& other : others) other.join();
#endif
}

// Nothing is converted: a converted output would be a copy, and its result lost.
template <class Arg> Arg unpack(nb::handle value) {
  if constexpr (std::is_pointer_v<Arg>)
    return value.is_none() ? nullptr
                           : nb::cast<Array<std::remove_pointer_t<Arg>>>(value, false).data();
  else
    return nb::cast<Arg>(value, false);
}

template <auto task, class... Args>
void bind(nb::module_& module, const char* name, void (*)(Task, Args...)) {
  module.def(name, [](Index rows, Index grain, int threads, nb::args values) {
    if (values.size() != sizeof...(Args)) throw nb::type_error("wrong number of arguments");
    size_t position = 0;
    const std::tuple<Args...> args{unpack<Args>(values[position++])...};
    nb::gil_scoped_release unlocked;
    in_threads(rows, grain, threads, [&](Index begin, Index end) {
      std::apply([&](Args... each) { run_rows<task>(begin, end, each...); }, args);
    });
  });
}

#define BIND(name, task) bind<task<T>>(module, name, task<T>)

template <class T> void bind_tasks(nb::module_ module) {
  BIND("hull", hull_task);
  BIND("rectangle", rectangle_task);
  BIND("overlaps", overlap_task);
  BIND("outline", outline_task);
  BIND("pairwise", pairwise_task);
  BIND("match", match_task);
  BIND("favourite", favourite_task);
  BIND("sample", sample_task);
  BIND("unsample", unsample_task);
}

Outlines view(const Array<const double>& bounds, const Array<const double>& outlines) {
  return {bounds.data(), outlines.data(), Index(outlines.shape(1)) / 2 - 1, Index(bounds.shape(1))};
}

template <class T> auto to_numpy(std::vector<T>&& values) {
  auto* held = new std::vector<T>(std::move(values));
  nb::capsule owner(held, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
  return nb::ndarray<nb::numpy, T>(held->data(), {held->size()}, owner);
}

// Greedy NMS over outlines in order of falling score. Returns the positions that are kept.
auto greedy_nms(Array<const double> bounds, Array<const double> outlines, Array<const Index> labels,
                double threshold) {
  std::vector<Index> kept;
  {
    nb::gil_scoped_release unlocked;
    const Outlines boxes = view(bounds, outlines);
    const Index count = labels.size(), *label = labels.data();
    Grid grid(boxes, count);
    for (Index j = 0; j < count; ++j) {
      auto rival = [&](Index i) { return suppresses(boxes, label, threshold, i, j); };
      if (boxes[j].area > 0 && grid.any_near(boxes.box(j), label[j], rival)) continue;
      grid.insert(j, label[j]);
      kept.push_back(j);
    }
  }
  return to_numpy(std::move(kept));
}

// Every pair of one group whose IoU is positive and at least the threshold, ordered by (i, j).
auto overlapping_pairs(Array<const double> points, Array<const Index> groups,
                       Array<const double> bounds, Array<const double> outlines,
                       Array<const Index> other_groups, double threshold) {
  std::vector<Index> firsts, seconds;
  std::vector<double> ious;
  {
    nb::gil_scoped_release unlocked;
    const Outlines others = view(bounds, outlines);
    const Index *group = groups.data(), *other_group = other_groups.data();
    Grid grid(others, other_groups.size());
    for (Index j = 0; j < Index(other_groups.size()); ++j) grid.insert(j, other_group[j]);
    std::vector<Index> near;
    for (Index i = 0; i < Index(groups.size()); ++i) {
      LazyHull<double> hull(points.data(), i, points.shape(1));
      near.clear();
      grid.any_near(hull.box, group[i], [&](Index j) {
        if (other_group[j] == group[i]) near.push_back(j);
        return false;
      });
      std::sort(near.begin(), near.end());
      for (Index j : near) {
        const double iou = overlap(hull.get(), others[j], false);
        if (iou > 0 && iou >= threshold)
          firsts.push_back(i), seconds.push_back(j), ious.push_back(iou);
      }
    }
  }
  return std::tuple(to_numpy(std::move(firsts)), to_numpy(std::move(seconds)),
                    to_numpy(std::move(ious)));
}

NB_MODULE(_cpu, module) {
  module.attr("MAX_POINTS") = MAX_POINTS;
  bind_tasks<float>(module.def_submodule("float32"));
  bind_tasks<double>(module.def_submodule("float64"));
  module.def("greedy_nms", greedy_nms);
  module.def("overlapping_pairs", overlapping_pairs);
}
