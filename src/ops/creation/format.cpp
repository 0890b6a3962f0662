#include "plait/format.h"

#include <array>

#include "core/tensor_impl.h"
#include "ops/creation/copy.h"
#include "plait/ops/creation.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// The format that the tensor's storage was given, if the tensor is that whole array.
std::optional<Format> declared_format(const Tensor& input) {
  const TensorImpl& impl = input.impl();
  return impl.storage->is_whole(impl.layout, impl.dtype) ? impl.storage->format() : std::nullopt;
}

Tensor blocked_memory(const Tensor& input) {
  Dims lifted = input.shape();
  if (lifted.rank() < 4) lifted.insert(lifted.begin(), 1);
  lifted.resize(4, 1);
  const int64_t blocks = ceil_div(lifted[1], kChannelBlock);
  const Tensor padded =
      zeros({lifted[0], blocks * kChannelBlock, lifted[2], lifted[3]}, input.options());
  padded.narrow(1, 0, lifted[1]).copy_(input.detach().view(lifted));
  const Tensor memory = unflatten(padded, 1, {blocks, kChannelBlock}).permute({0, 1, 3, 4, 2});
  return copy_as(memory, ResultSpec::contiguous(memory.shape(), memory.dtype()));
}

}  // namespace

std::string_view to_string(Format format) {
  static constexpr std::array kNames = {"NCHW", "NHWC", "ND", "NC1HWC0"};
  return kNames.at(static_cast<size_t>(format));
}

Format format_of(const Tensor& input) {
  if (const std::optional<Format> declared = declared_format(input)) return *declared;
  const Layout& layout = input.impl().layout;
  const bool channels_last = layout.is_contiguous()
                                 ? input.impl().storage->packs_channels_of(layout)
                                 : layout.rank() > 2 && layout.is_channels_last();
  return channels_last ? Format::NHWC : Format::ND;
}

Tensor format_cast(const Tensor& input, Format format) {
  PLAIT_CHECK_AS(ValueError, format != Format::NC1HWC0 || input.dim() <= 4,
                 "format_cast: expected at most 4 dimensions for NC1HWC0, but got shape {}",
                 input.shape());
  if (declared_format(input) == format) return input;
  ResultSpec spec = ResultSpec::contiguous(input.shape(), input.dtype());
  spec.format = format;
  Tensor result = credited_to("format_cast", copy_as(input, std::move(spec)));
  result.impl().storage->drop_row_major_copy();
  return result;
}

Tensor packed_storage(const Tensor& input) {
  const Format format = format_of(input);
  if (format == Format::NC1HWC0) return blocked_memory(input);
  Tensor values = input.detach();
  if (format == Format::NHWC && input.dim() > 2) values = movedim(values, 1, -1);
  return copy_as(values, ResultSpec::contiguous(values.shape(), values.dtype()));
}

}  // namespace plait
