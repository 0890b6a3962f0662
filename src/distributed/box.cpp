#include "distributed/box.h"

#include "core/check.h"

namespace plait::distributed {

Box whole_box(const Dims& shape) {
  Box box;
  for (const int64_t size : shape) box.push_back({0, size});
  return box;
}

Dims shape_of(const Box& box) {
  Dims shape;
  for (const Range range : box) shape.push_back(range.size());
  return shape;
}

Box overlap(Box a, const Box& b) {
  for (size_t d = 0; d < a.size(); ++d) a[d] = a[d] & b[d];
  return a;
}

std::string to_string(const Box& box) {
  std::string text;
  for (const Range range : box) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : ", ", range.begin, range.end);
  }
  return "[" + text + "]";
}

Tensor Piece::at(const Box& part) const {
  Tensor view = values;
  for (int64_t d = 0; d < values.dim(); ++d) {
    if (part[d] == box[d]) continue;
    view = view.narrow(d, part[d].empty() ? 0 : part[d].begin - box[d].begin, part[d].size());
  }
  return view;
}

}  // namespace plait::distributed
