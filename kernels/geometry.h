// The geometry of CFA, on one shape or one pair. The CPU and the GPU compile this same text.
//
//     +-------> x        0 ----- 1      A hull starts at a leftmost point and runs clockwise on
//     |                  |        \     screen. Its inside is then where cross(edge, point) > 0
//     v y                3 ------- 2    and its shoelace area is positive.
//
// Tensors may be float32, but arithmetic is in double and on differences of points, so thin shapes
// and large coordinates keep their digits. No tolerance is absolute, so there is no natural scale.
#pragma once
#include "portable.h"

// The most points in a shape. The GPU compiles for the size at hand, to keep its arrays small.
#ifndef MAX_POINTS
#define MAX_POINTS 256
#endif

namespace cfa {

struct Point {
  double x, y;
};

FUNCTION Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y}; }
FUNCTION Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y}; }
FUNCTION Point operator*(double s, Point a) { return {s * a.x, s * a.y}; }
FUNCTION double dot(Point a, Point b) { return a.x * b.x + a.y * b.y; }
FUNCTION double cross(Point a, Point b) { return a.x * b.y - a.y * b.x; }
FUNCTION Point outward(Point edge) { return {edge.y, -edge.x}; }  // a normal, as long as the edge

// A convex polygon whose corners are stored elsewhere. A shape with a NaN or an infinity in it has
// no corners and an area of NaN.
struct Polygon {
  const Point* corner;
  int count;
  double area;
};

FUNCTION double shoelace(const Point* corner, int count) {
  double twice = 0;
  for (int k = 2; k < count; ++k) twice += cross(corner[k - 1] - corner[0], corner[k] - corner[0]);
  return larger(twice / 2, 0.0);
}

// Eq. 3. Writes which of the points are the hull's corners, in order, and returns how many.
//
// The march goes right along the top and then left along the bottom, always to the point ahead with
// the least slope. Since it only ever looks ahead, no rounding can turn it back or make it loop.
FUNCTION int jarvis_march(const Point* point, int count, int* hull) {
  bool used[2 * MAX_POINTS];
  double left = point[0].x, right = left;
  for (int k = 0; k < count; ++k) {
    used[k] = false;
    left = smaller(left, point[k].x), right = larger(right, point[k].x);
  }
  int size = 0;
  for (double ahead = 1; ahead >= -1; ahead -= 2) {
    const double first_x = ahead > 0 ? left : right, last_x = ahead > 0 ? right : left;
    int start = 0;
    double outermost = infinity();
    for (int k = 0; k < count; ++k) {
      const double y = point[k].x == first_x ? ahead * point[k].y : infinity();
      start = y < outermost ? k : start, outermost = smaller(y, outermost);
    }
    double previous_slope = 0;
    for (int at = start;;) {
      if (!used[at]) hull[size++] = at;
      used[at] = true;
      if (point[at].x == last_x) break;
      int next = -1;
      double least = infinity();
      for (int k = 0; k < count; ++k) {
        const Point step = point[k] - point[at];
        const double slope = step.y / step.x + (ahead * step.x > 0 ? 0 : infinity());
        next = slope < least ? k : next, least = smaller(slope, least);
      }
      if (next < 0) break;  // every slope overflowed: what is left is as good as vertical
      const bool straight_on = at != start && hull[size - 1] == at && least <= previous_slope;
      if (straight_on) --size;
      at = next, previous_slope = least;
    }
  }
  return size;
}

// The convex hull of `count` points given as x, y, x, y, ...
struct Hull : Polygon {
  Point storage[MAX_POINTS];
  int source[MAX_POINTS];  // which point each corner is

  FUNCTION Hull() {}
  Hull(const Hull&) = delete;
  template <class T> FUNCTION Hull(const T* xy, Index points) { wrap(xy, points); }

  template <class T> FUNCTION void wrap(const T* xy, Index points) {
    Point point[MAX_POINTS];
    double poison = 0;  // becomes NaN if a coordinate is not finite
    for (int k = 0; k < points; ++k) {
      point[k] = {double(xy[2 * k]), double(xy[2 * k + 1])};
      poison += 0 * point[k].x + 0 * point[k].y;
    }
    corner = storage;
    count = poison == 0 ? jarvis_march(point, int(points), source) : 0;
    for (int k = 0; k < count; ++k) storage[k] = point[source[k]];
    area = shoelace(corner, count) + poison;
  }
};

// |a ∩ b|, by cutting from a what lies outside each edge of b (Sutherland and Hodgman).
FUNCTION double intersection_area(const Polygon& a, const Polygon& b) {
  if (!(a.area > 0 && b.area > 0)) return 0;
  // Polygons of m and n corners meet in at most m + n; the rest is room for rounding.
  constexpr int room = 3 * MAX_POINTS + 2;
  Point buffers[2][room];
  Point *kept = buffers[0], *cut = buffers[1];
  const Point origin = b.corner[0];
  int count = a.count;
  for (int k = 0; k < count; ++k) kept[k] = a.corner[k] - origin;
  for (int e = 0, d = b.count - 1; e < b.count; d = e++) {
    const Point base = b.corner[d] - origin, edge = b.corner[e] - b.corner[d];
    Point from = kept[count - 1];
    double from_depth = cross(edge, from - base);
    int size = 0;
    for (int k = 0; k < count && size + 2 <= room; ++k) {
      const Point to = kept[k];
      const double to_depth = cross(edge, to - base);
      // Always writing, and only sometimes counting, is quicker than an unpredictable branch.
      cut[size] = from + from_depth / (from_depth - to_depth) * (to - from);
      size += (from_depth < 0) != (to_depth < 0);
      cut[size] = to;
      size += to_depth >= 0;
      from = to, from_depth = to_depth;
    }
    if (size < 3) return 0;
    Point* spare = kept;
    kept = cut, cut = spare, count = size;
  }
  return smaller(shoelace(kept, count), smaller(a.area, b.area));
}

// Adds scale × d|polygon| / d(corner) for the corners that are among the first `movable` points.
FUNCTION void add_area_gradient(const Point* corner, const int* source, int count, int movable,
                                double scale, Point* gradient) {
  for (int k = 0; k < count; ++k) {
    const Point chord = corner[k + 1 < count ? k + 1 : 0] - corner[k > 0 ? k - 1 : count - 1];
    Point& total = gradient[smaller(source[k], movable)];  // the extra slot takes the others
    total = total + scale / 2 * outward(chord);
  }
}

// Adds scale × d|a ∩ b| / d(corner of a). Only the stretch of an edge that lies in b sweeps any
// shared area, and each end of the edge moves that stretch in proportion to its nearness.
FUNCTION void add_intersection_gradient(const Polygon& a, const Polygon& b, double scale,
                                        Point* gradient) {
  for (int k = 0, j = a.count - 1; k < a.count; j = k++) {
    double enter = 0, leave = 1;
    for (int e = 0, d = b.count - 1; e < b.count; d = e++) {
      const Point edge = b.corner[e] - b.corner[d];
      const double from_depth = cross(edge, a.corner[j] - b.corner[d]);
      const double rise = cross(edge, a.corner[k] - b.corner[d]) - from_depth;
      // A parallel edge gives an infinity of the right sign, or a NaN that both lines pass over.
      const double crossing = -from_depth / rise;
      enter = larger(rise >= 0 ? crossing : 0.0, enter);
      leave = smaller(rise < 0 ? crossing : 1.0, leave);
    }
    enter = smaller(enter, 1.0), leave = larger(leave, enter);
    const Point push = scale * (leave - enter) * outward(a.corner[k] - a.corner[j]);
    const double middle = (enter + leave) / 2;
    gradient[j] = gradient[j] + (1 - middle) * push;
    gradient[k] = gradient[k] + middle * push;
  }
}

// IoU, or with `enclose` the CIoU of Eq. 4: IoU - |R \ (a ∪ b)| / |R|, R being the hull of both.
// Two shapes without area have IoU 0. If `gradient` is given (a.count + 1 zeros), it receives the
// derivative with respect to each corner of a.
FUNCTION double overlap(const Polygon& a, const Polygon& b, bool enclose,
                        Point* gradient = nullptr) {
  const double shared = intersection_area(a, b), joint = a.area + b.area - shared;
  if (joint != joint) return joint;
  double value = joint > 0 ? shared / joint : 0;
  double by_joint = joint > 0 ? -value / joint : 0;  // d value / d joint

  Point point[2 * MAX_POINTS], corner[2 * MAX_POINTS];
  int source[2 * MAX_POINTS];
  if (enclose) {
    for (int k = 0; k < a.count; ++k) point[k] = a.corner[k];
    for (int k = 0; k < b.count; ++k) point[a.count + k] = b.corner[k];
    const int count = jarvis_march(point, a.count + b.count, source);
    for (int k = 0; k < count; ++k) corner[k] = point[source[k]];
    const double region = larger(shoelace(corner, count), joint);
    if (region > 0) {
      const double covered = joint / region;
      value -= 1 - covered;
      by_joint += 1 / region;
      if (gradient) add_area_gradient(corner, source, count, a.count, -covered / region, gradient);
    }
  }
  if (gradient) {
    for (int k = 0; k < a.count; ++k) source[k] = k;
    add_area_gradient(a.corner, source, a.count, a.count, by_joint, gradient);
    if (shared > 0) add_intersection_gradient(a, b, 1 / joint - by_joint, gradient);
  }
  return value;
}

// The rectangle of least area around a hull has a side along one of its edges: try them all.
FUNCTION void min_area_rect(const Polygon& hull, Point* rectangle) {
  const double nan = not_a_number();
  for (int k = 0; k < 4; ++k) rectangle[k] = hull.count ? hull.corner[0] : Point{nan, nan};
  double least = infinity();
  for (int k = 0, j = hull.count - 1; k < hull.count; j = k++) {
    const Point base = hull.corner[j], edge = hull.corner[k] - base;
    double back = 0, forth = 0, depth = 0;  // each in units of 1 / |edge|
    for (int m = 0; m < hull.count; ++m) {
      const Point to = hull.corner[m] - base;
      back = smaller(back, dot(edge, to)), forth = larger(forth, dot(edge, to));
      depth = larger(depth, cross(edge, to));
    }
    const double unit = 1 / dot(edge, edge), area = (forth - back) * depth * unit;
    if (area < least) {
      least = area;
      const Point across = -depth * unit * outward(edge);
      rectangle[0] = base + back * unit * edge, rectangle[1] = base + forth * unit * edge;
      rectangle[2] = rectangle[1] + across, rectangle[3] = rectangle[0] + across;
    }
  }
}

// The mean over a hull's area of dot(p - origin, u) * dot(p - origin, v), triangle by triangle.
FUNCTION double second_moment(const Polygon& hull, Point origin, Point u, Point v) {
  double sum = 0;
  for (int k = 0, j = hull.count - 1; k < hull.count; j = k++) {
    const Point a = hull.corner[j] - origin, b = hull.corner[k] - origin, both = a + b;
    sum += cross(a, b) *
           (dot(a, u) * dot(a, v) + dot(b, u) * dot(b, v) + dot(both, u) * dot(both, v));
  }
  return sum / (24 * hull.area);
}

// The rectangle whose area has the hull's centre and spread. A hull that is unsure of an object's
// corners rounds them off, and the rectangle *around* it is then too large and easily turned.
FUNCTION void moment_rect(const Polygon& hull, Point* rectangle) {
  Point sum = {0, 0};
  double reach = 0;
  for (int k = 2; k < hull.count; ++k) {
    const Point a = hull.corner[k - 1] - hull.corner[0], b = hull.corner[k] - hull.corner[0];
    sum = sum + cross(a, b) * (a + b), reach = larger(reach, larger(dot(a, a), dot(b, b)));
  }
  if (!(hull.area > 1e-9 * reach)) return min_area_rect(hull, rectangle);  // a line, but for rounding
  const Point centre = hull.corner[0] + 1 / (6 * hull.area) * sum, x = {1, 0}, y = {0, 1};
  const double xx = second_moment(hull, centre, x, x), yy = second_moment(hull, centre, y, y);
  const Point doubled = {xx - yy, 2 * second_moment(hull, centre, x, y)};  // the axis's angle, twice
  const double length = sqrt(dot(doubled, doubled));
  Point axis = xx > yy ? Point{length + doubled.x, doubled.y} : Point{doubled.y, length - doubled.x};
  if (!(length > 0.2 * (xx + yy))) {  // sides within 1.22 : 1. A square spreads alike every way.
    min_area_rect(hull, rectangle);
    axis = rectangle[1] - rectangle[0];
  }
  Point half[2] = {axis, -1 * outward(axis)};
  for (Point& side : half) {
    side = 1 / sqrt(dot(side, side)) * side;
    side = sqrt(larger(3 * second_moment(hull, centre, side, side), 0.0)) * side;
  }
  rectangle[0] = centre - half[0] - half[1], rectangle[1] = centre + half[0] - half[1];
  rectangle[2] = centre + half[0] + half[1], rectangle[3] = centre - half[0] + half[1];
}

// Upright bounds, which dismiss most pairs before any clipping. Those of a NaN dismiss nothing.
struct Bounds {
  double left, top, right, bottom;
};

template <class T> FUNCTION Bounds bounds_of(const T* xy, Index points) {
  Bounds box = {infinity(), infinity(), -infinity(), -infinity()};
  double poison = 0;
  for (int k = 0; k < points; ++k) {
    const double x = xy[2 * k], y = xy[2 * k + 1];
    box = {smaller(x, box.left), smaller(y, box.top), larger(x, box.right), larger(y, box.bottom)};
    poison += 0 * x + 0 * y;
  }
  return poison == 0 ? box : Bounds{-infinity(), -infinity(), infinity(), infinity()};
}

FUNCTION bool apart(const Bounds& a, const Bounds& b) {
  return (a.left >= b.right) | (b.left >= a.right) | (a.top >= b.bottom) | (b.top >= a.bottom);
}

}  // namespace cfa
