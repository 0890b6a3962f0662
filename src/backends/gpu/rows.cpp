#include "backends/gpu/rows.h"

#include <algorithm>

namespace plait::gpu {

// A total is rescaled whenever the largest value so far grows, so one pass is enough.
constexpr std::string_view kExponentials = R"(
#define EXPONENTIALS(values, x) \
  T peak = LOWEST; \
  Total total = 0; \
  RUNS(k) { \
    FETCH(values, x); \
    const T before = peak; \
    FOR(w, RUN) peak = GREATER(peak, AT(values, w)); \
    if (peak == LOWEST) continue; \
    if (peak != before) total *= exp((Total)before - peak); \
    FOR(w, RUN) total += exp(AT(values, w) - peak); \
  } \
  const T largest = (T)COMBINE(MOST, peak); \
  const T sum = (T)COMBINE(SUM, peak == LOWEST ? (Total)0 : total * exp((Total)peak - largest));
)";

std::string Rows::with_helpers(std::string_view more) {
  return std::string(R"(
#define LINE(number, exists) \
  const bool present = exists; \
  const Index start = (number) / inner * length * inner + (number) % inner;
#define ROW(values) T values[(HELD ? HELD : 1) * RUN]
#define place ((k * helpers + helper) * RUN)
#if HELD
#define RUNS(k) FOR(k, HELD) if (present && place < length)
#elif LANES > 1
#define RUNS(k) _Pragma("unroll 4") for (Index k = 0; k < (present ? (length / RUN - helper + helpers - 1) / helpers : 0); ++k)
#else
#define RUNS(k) for (Index k = 0; k < (present ? length : 0); ++k)
#endif
#define AT(values, w) values[(HELD ? k * RUN : 0) + (w)]
#define FETCH(values, x) LOAD_RUN(&AT(values, 0), RUN, x, start + place * inner)
#define AGAIN(values, x) if (!HELD) FETCH(values, x)
#define PUT(x, values) STORE_RUN(x, start + place * inner, values, RUN)
)")
      .append(more);
}

// All of this follows from the shape alone, and so does the rounding.
Rows::Rows(const Context& context, const Lines& lines, int64_t most_held) : lines_(lines) {
  const int lanes = context.lanes();
  const int64_t length = lines.length;
  if (lanes == 1) return;
  if (lines.inner > 1) {
    team_ = Team::of(lanes, lines.count, length, false);
  } else {
    if (length % 4 == 0) run_length_ = length % 8 == 0 && length > lanes * most_held ? 8 : 4;
    const int64_t runs = length / run_length_;
    // Few lines need many threads each, and a few neighbouring threads fill a line of the cache.
    const int64_t share = std::clamp<int64_t>(lines.count * length >> 16, 4, 16);
    const int64_t wanted = std::max(ceil_div(length, share), std::min<int64_t>(runs / 2, 8));
    team_ = {std::min<int64_t>(power_of_two_from(wanted), lanes), true};
  }
  const int64_t turns = ceil_div(length, team_.helpers * run_length_);
  if (turns * run_length_ <= most_held) held_ = turns <= 4 ? turns : power_of_two_from(turns);
}

void Rows::run(Launch& launch, const Source& source, int64_t count) const {
  launch.define("RUN", run_length_)
      .define("HELD", held_)
      .index("length", lines_.length)
      .index("inner", lines_.inner)
      .teams(source, count, lines_.length * ceil_div(lines_.count, std::max<int64_t>(count, 1)),
             team_);
}

}  // namespace plait::gpu
