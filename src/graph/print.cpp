// Graphs as text and in Graphviz's language. Both show what runs, after optimization.

#include <algorithm>
#include <array>
#include <ostream>
#include <set>

#include "graph/attributes.h"
#include "graph/named_trace.h"

namespace plait::graph {
namespace {

std::string joined(const std::vector<std::string>& parts, std::string_view separator = ", ") {
  std::string text;
  for (const std::string& part : parts)
    text.append(&part == parts.data() ? "" : separator).append(part);
  return text;
}

std::string_view infix(Opcode opcode) {
  constexpr std::array<std::pair<Opcode, std::string_view>, 8> kSymbols = {
      {{Opcode::Add, "+"},
       {Opcode::Sub, "-"},
       {Opcode::Mul, "*"},
       {Opcode::Div, "/"},
       {Opcode::Less, "<"},
       {Opcode::LessEqual, "<="},
       {Opcode::Equal, "=="},
       {Opcode::NotEqual, "!="}}};
  for (const auto& [known, symbol] : kSymbols) {
    if (known == opcode) return symbol;
  }
  return {};
}

class Printer {
 public:
  explicit Printer(const NamedTrace& graph)
      : graph_(graph),
        executable_(graph.trace->executable()),
        ir_(executable_->ir()),
        names_(ir_.buffers.size()),
        is_declared_(ir_.buffers.size()) {
    const Script& script = graph.trace->script();
    std::set<std::string> taken;
    for (size_t i = 0; i < ir_.inputs.size(); ++i) {
      const Source& source = script.sources[script.forward.sources[i]];
      std::string name = source.name.empty() ? "weight" : source.name;
      if (source.kind == Source::Kind::Argument &&
          std::isdigit(static_cast<unsigned char>(name[0])) != 0)
        name = "input" + name;
      if (source.name.empty() || !taken.insert(name).second) name += fmt::format("_{}", i);
      names_[ir_.inputs[i].buffer] = std::move(name);
    }
  }

  std::string text() {
    std::string lines = "graph:\n";
    for (const Ref& input : ir_.inputs)
      lines += fmt::format("  input {}\n", declaration(input.buffer));
    for (const Node& node : ir_.nodes) {
      lines += fmt::format("  {}  # {}\n", joined(statements(node), "\n    "), node.name);
    }
    std::vector<std::string> returned;
    each_output([&](const std::string& /*name*/, const std::string& value, const Ref* /*ref*/) {
      returned.push_back(value);
    });
    return lines + "  return " + joined(returned);
  }

  std::string dot() {
    std::string lines = "digraph plait {\n  node [shape=box, fontname=monospace];\n";
    // The vertex that wrote each buffer last.
    std::vector<std::string> writers(ir_.buffers.size());
    const auto vertex = [&](const std::string& id, const std::string& label,
                            std::string_view shape) {
      lines += fmt::format("  {} [label=\"{}\", shape={}];\n", id, escaped(label), shape);
    };
    const auto edge = [&](BufferId buffer, const std::string& id) {
      if (writers[buffer].empty() || writers[buffer] == id) return;
      lines += fmt::format("  {} -> {} [label=\"{}\"];\n", writers[buffer], id,
                           to_string(ir_.buffers[buffer].shape));
    };
    for (const Ref& input : ir_.inputs) {
      writers[input.buffer] = fmt::format("input{}", input.buffer);
      vertex(writers[input.buffer], declaration(input.buffer), "ellipse");
    }
    for (const Node& node : ir_.nodes) {
      const std::string id = fmt::format("node{}", &node - ir_.nodes.data());
      vertex(id, node.name, "box");
      std::set<BufferId> used;
      each_ref(node, [&](const Ref& ref) { used.insert(ref.buffer); });
      for (const BufferId buffer : used) edge(buffer, id);
      each_write(node, [&](const Ref& ref) { writers[ref.buffer] = id; });
    }
    int count = 0;
    each_output([&](const std::string& name, const std::string& /*value*/, const Ref* ref) {
      const std::string id = fmt::format("output{}", count++);
      vertex(id, "output " + name, "ellipse");
      if (ref != nullptr) edge(ref->buffer, id);
    });
    return lines + "}\n";
  }

 private:
  static std::string escaped(const std::string& text) {
    std::string result;
    for (const char letter : text) {
      if (letter == '"' || letter == '\\') result += '\\';
      result += letter == '\n' || letter == '\0' ? ' ' : letter;
    }
    return result;
  }

  void each_output(const auto& visit) {
    const Script& script = graph_.trace->script();
    for (size_t i = 0; i < script.returned.size(); ++i) {
      const Script::Output& output = script.outputs[script.returned[i]];
      if (output.kind == Script::Output::Kind::Source) {
        visit(graph_.output_names[i], script.sources[output.index].name, nullptr);
      } else {
        const Ref& ref = ir_.results[output.index];
        visit(graph_.output_names[i], use(ref), &ref);
      }
    }
  }

  const std::string& name(BufferId id) {
    const bool is_constant = ir_.buffers[id].kind == Buffer::Kind::Constant;
    if (names_[id].empty())
      names_[id] = fmt::format("{}{}", is_constant ? "constant" : "%", count_++);
    return names_[id];
  }

  std::string declaration(BufferId id) {
    is_declared_[id] = true;
    const Buffer& buffer = ir_.buffers[id];
    return fmt::format("{}: {}{}", name(id), buffer.dtype, buffer.shape);
  }

  /// A ref that has all the elements of its buffer goes by the buffer's name.
  std::string use(const Ref& ref) {
    if (!ref.defined()) return "none";
    const Layout& layout = ref.layout;
    if (layout.extent() * itemsize(ref.dtype) == ir_.buffers[ref.buffer].bytes)
      return name(ref.buffer);
    if (layout.numel() == 1) return fmt::format("{}[{}]", name(ref.buffer), layout.offset);
    return fmt::format("view({}, {}, {}, {})", name(ref.buffer), layout.shape, layout.strides,
                       layout.offset);
  }

  std::string target(const Ref& ref) {
    const std::string used = use(ref);
    return is_declared_[ref.buffer] || used != name(ref.buffer) ? used : declaration(ref.buffer);
  }

  std::vector<std::string> statements(const Node& node) {
    std::vector<std::string> lines;
    if (node.kernel) {
      std::vector<std::string> arguments;
      std::vector<std::string> targets;
      for (const Ref& input : node.inputs) arguments.push_back(use(input));
      for (const Ref& output : node.outputs) targets.push_back(target(output));
      const std::optional<KernelUse> kernel = node.kernel->kernel_use();
      if (std::string attributes = kernel ? to_text(describe_attributes(*kernel)) : "";
          !attributes.empty()) {
        arguments.push_back(std::move(attributes));
      }
      lines.push_back(fmt::format("{} = {}({})", joined(targets), kernel ? kernel->name : node.name,
                                  joined(arguments)));
    }
    if (node.loop) add_formulas(*node.loop, lines);
    return lines;
  }

  /// Values that are used twice get a line of their own.
  void add_formulas(const Loop& loop, std::vector<std::string>& lines) {
    constexpr std::array<std::string_view, 5> kReducers = {"", "sum", "prod", "amin", "amax"};
    const std::vector<Instruction>& steps = loop.program.instructions;
    std::vector<int> uses(steps.size());
    for (const int16_t output : loop.program.outputs) ++uses[output];
    for (const Instruction& step : steps) {
      for (int a = 0; a < arity(step.opcode); ++a) ++uses[step.arguments[a]];
    }
    std::vector<std::string> values;
    std::vector<bool> needs_brackets;
    for (const Instruction& step : steps) {
      const std::string_view symbol = infix(step.opcode);
      std::vector<std::string> arguments;
      for (int a = 0; a < arity(step.opcode); ++a) {
        const std::string& argument = values[step.arguments[a]];
        arguments.push_back(
            !symbol.empty() && needs_brackets[step.arguments[a]] ? "(" + argument + ")" : argument);
      }
      std::string value = symbol.empty()
                              ? fmt::format("{}({})", to_string(step.opcode), joined(arguments))
                              : joined(arguments, fmt::format(" {} ", symbol));
      if (step.opcode == Opcode::Input) value = use(loop.inputs[step.arguments[0]]);
      if (step.opcode == Opcode::Constant) value = fmt::format("{:.7g}", step.constant);
      const bool is_shared = !arguments.empty() && uses[values.size()] > 1;
      if (is_shared) {
        const std::string local = fmt::format("t{}", lines.size());
        lines.push_back(local + " = " + std::exchange(value, local));
      }
      needs_brackets.push_back(!symbol.empty() && !is_shared);
      values.push_back(std::move(value));
    }
    for (size_t k = 0; k < loop.outputs.size(); ++k) {
      const std::string& value = values[loop.program.outputs[k]];
      const std::string_view reducer = kReducers[static_cast<size_t>(loop.reducer)];
      lines.push_back(target(loop.outputs[k]) + " = " +
                      (reducer.empty() ? value : fmt::format("{}({})", reducer, value)));
    }
  }

  const NamedTrace& graph_;
  std::shared_ptr<const Executable> executable_;
  const Ir& ir_;
  /// For each buffer.
  std::vector<std::string> names_;
  std::vector<bool> is_declared_;
  int count_ = 0;
};

}  // namespace
}  // namespace plait::graph

namespace plait {

std::string to_string(const Graph& graph) { return graph::Printer(graph.impl()).text(); }

std::ostream& operator<<(std::ostream& stream, const Graph& graph) {
  return stream << to_string(graph);
}

std::string Graph::dot() const { return graph::Printer(*impl_).dot(); }

}  // namespace plait
