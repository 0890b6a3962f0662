#pragma once

namespace plait {

/// Whether large 3x3 convolutions on the CPU may use Winograd's method, as they do by default. It
/// is about twice as fast as direct sums, which still serve wherever it would be unsafe; see
/// docs/performance.md.
bool allows_winograd();
void set_allow_winograd(bool allows);

}  // namespace plait
