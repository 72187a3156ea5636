// Finds the shapes near a given one in about constant time, so that NMS and evaluation on the CPU
// grow with the number of boxes and not with its square.
#pragma once
#include <algorithm>
#include <vector>

#include "tasks.h"

namespace cfa {

// A hash table of square cells, each listing the shapes of one group whose bounds touch it.
class Grid {
 public:
  // Cells are twice the median shape, so a few wild shapes cannot spoil the grid for the rest.
  Grid(const Outlines& shapes, Index count) : shapes(shapes), seen(count, -1) {
    std::vector<double> sides;
    for (Index j = 0; j < count; ++j) {
      const Bounds box = shapes.box(j);
      if (shapes[j].area > 0) sides.push_back(larger(box.right - box.left, box.bottom - box.top));
    }
    if (!sides.empty()) {
      std::nth_element(sides.begin(), sides.begin() + sides.size() / 2, sides.end());
      side = 2 * sides[sides.size() / 2];
    }
    size_t buckets = 64;
    while (buckets < size_t(2 * count)) buckets *= 2;
    heads.assign(buckets, -1);
  }

  void insert(Index j, Index group) {
    if (!(shapes[j].area > 0)) return;  // it overlaps nothing
    all.push_back(j);
    const bool placed = each_cell(shapes.box(j), group, [&](Index& head) {
      entries.push_back({j, head});
      head = Index(entries.size()) - 1;
    });
    if (!placed) oversized.push_back(j);
  }

  // Offers `visit` every inserted shape that may overlap the box, once, until it returns true.
  template <class Visit> bool any_near(const Bounds& box, Index group, Visit visit) {
    bool found = false;
    const Index query = queries++;
    auto offer = [&](Index j) {
      if (found || apart(box, shapes.box(j)) || seen[j] == query) return;
      seen[j] = query;
      found = visit(j);
    };
    const bool placed = each_cell(box, group, [&](Index& head) {
      for (Index e = head; e >= 0 && !found; e = entries[e].next) offer(entries[e].shape);
    });
    for (Index j : placed ? oversized : all) offer(j);
    return found;
  }

 private:
  struct Entry {
    Index shape, next;
  };

  template <class Visit> bool each_cell(const Bounds& box, Index group, Visit visit) {
    const double left = std::floor(box.left / side), right = std::floor(box.right / side);
    const double top = std::floor(box.top / side), bottom = std::floor(box.bottom / side);
    const bool few = (right - left + 1) * (bottom - top + 1) <= 1024;
    if (!(few && std::abs(left) < 1e15 && std::abs(top) < 1e15)) return false;
    for (Index y = Index(top); y <= Index(bottom); ++y) {
      const size_t row = (size_t(y) * 0x9E3779B97F4A7C15 + size_t(group) * 0xC2B2AE3D27D4EB4F) >> 20;
      for (Index x = Index(left); x <= Index(right); ++x)
        visit(heads[(row + size_t(x)) & (heads.size() - 1)]);
    }
    return true;
  }

  Outlines shapes;
  double side = 1;
  Index queries = 0;
  std::vector<Index> heads, seen, oversized, all;
  std::vector<Entry> entries;
};

}  // namespace cfa
