#include "vision/pixels.h"

#include "core/layout.h"
#include "core/storage.h"
#include "core/tensor_impl.h"

namespace plait::vision {

// A view can start anywhere in a row, so one more block follows the last.
Pixels::Pixels(Box part)
    : box(part),
      stride(ceil_div(part.columns.count, kPixelBlock) * kPixelBlock),
      memory(std::make_shared<Storage>((part.rows.count * stride + kPixelBlock) * sizeof(Pixel),
                                       Device())),
      data(static_cast<Pixel*>(memory->plain_buffer())) {}

Pixels Pixels::within(Box part) const {
  Pixels view = *this;
  view.data = at(part.rows.first, part.columns.first);
  view.box = part;
  return view;
}

Tensor Pixels::tensor() const {
  constexpr int64_t kBytes = sizeof(Pixel);
  const int64_t offset = data - static_cast<Pixel*>(memory->plain_buffer());
  const Layout layout{
      {box.rows.count, box.columns.count, kBytes}, {stride * kBytes, kBytes, 1}, offset * kBytes};
  return Tensor(std::make_shared<TensorImpl>(memory, layout, DType::UInt8));
}

}  // namespace plait::vision
