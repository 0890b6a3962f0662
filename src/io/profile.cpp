// What the profiler has collected, as a table and as a Chrome trace.

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "io/file.h"
#include "plait/profiler.h"

namespace plait::profiler {
namespace {

std::string to_text(const std::vector<Dims>& shapes) {
  std::string text;
  for (const Dims& shape : shapes) text += (text.empty() ? "" : " ") + to_string(shape);
  return text;
}

std::string time_text(double microseconds) {
  if (microseconds >= 1e6) return fmt::format("{:.3f} s", microseconds / 1e6);
  if (microseconds >= 1e3) return fmt::format("{:.3f} ms", microseconds / 1e3);
  return fmt::format("{:.1f} us", microseconds);
}

}  // namespace

std::vector<Average> averages(const std::vector<Event>& events, bool by_input_shapes) {
  std::vector<Average> rows;
  std::map<std::pair<std::string_view, std::string>, size_t> places;
  for (const Event& event : events) {
    const std::vector<Dims> shapes = by_input_shapes ? event.input_shapes : std::vector<Dims>();
    const auto [place, is_new] = places.try_emplace({event.name, to_text(shapes)}, rows.size());
    Average& row = is_new ? rows.emplace_back(Average{event.name, shapes}) : rows[place->second];
    ++row.count;
    row.duration += event.duration;
    row.self_duration += event.self_duration;
  }
  std::ranges::stable_sort(rows, std::greater(), &Average::self_duration);
  return rows;
}

std::string table(const std::vector<Average>& rows, int64_t row_limit) {
  double total = 0;
  size_t width = 4;
  bool has_shapes = false;
  for (const Average& row : rows) {
    total += row.self_duration;
    width = std::max(width, row.name.size());
    has_shapes = has_shapes || !row.input_shapes.empty();
  }
  std::string text;
  const auto add_line = [&](const auto&... cells) {
    text += fmt::format("{:{}}  {:>7}  {:>11}  {:>11}  {:>11}  {:>7}  {}", cells...);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  };
  add_line("Name", width, "Self %", "Self time", "Total time", "Mean time", "Calls",
           has_shapes ? "Input shapes" : "");
  for (const Average& row : rows) {
    if (row_limit-- == 0) break;
    add_line(row.name, width,
             fmt::format("{:.1f}%", total > 0 ? 100 * row.self_duration / total : 0),
             time_text(row.self_duration), time_text(row.duration),
             time_text(row.duration / static_cast<double>(row.count)), row.count,
             to_text(row.input_shapes));
  }
  return text + "Self time in all: " + time_text(total) + "\n";
}

void export_chrome_trace(const std::vector<Event>& events, const std::string& path) {
  using Json = nlohmann::json;
  Json list = Json::array();
  for (const Event& event : events) {
    Json entry = {{"name", event.name}, {"cat", event.category}, {"ph", "X"},
                  {"ts", event.begin},  {"dur", event.duration}, {"pid", 0},
                  {"tid", event.thread}};
    if (!event.input_shapes.empty()) entry["args"]["shapes"] = to_text(event.input_shapes);
    list.push_back(std::move(entry));
  }
  const std::string text =
      Json{{"traceEvents", std::move(list)}}.dump(-1, ' ', false, Json::error_handler_t::replace);
  io::write_file("export_chrome_trace", path,
                 [&](io::Write write) { write(std::as_bytes(std::span(text))); });
}

}  // namespace plait::profiler
