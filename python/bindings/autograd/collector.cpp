// A tensor's object shows Python's collector what it alone keeps alive in C++. A part of the graph
// with several owners cannot be shown by each, since the collector would count its references
// several times. So for the length of a full collection, each such part gets a stand-in: an object
// with as many references as the part has owners. Owners that the collector cannot see then keep
// the stand-in alive, as they do the part.

#include "autograd/collector.h"

#include <unordered_map>
#include <utility>
#include <vector>

#include "autograd/callbacks.h"
#include "autograd/holdings.h"

namespace plait::python {
namespace {

struct StandIn {
  PyObject base;
  SharedPart part;
  int64_t references;

  /// Finalizers run during a collection, and can add owners or drop them. The collector must then
  /// learn nothing about the part, which keeps alive all that it holds.
  bool is_accurate() const { return part.owners() == references; }
};

StandIn& as_stand_in(PyObject* object) { return *reinterpret_cast<StandIn*>(object); }

/// By the address of their part. It owns their references, and is empty between collections.
std::unordered_map<const void*, PyObject*>& stand_ins() {
  static auto& all = *new std::unordered_map<const void*, PyObject*>;
  return all;
}

class Finder final : public Holdings {
 public:
  Finder(FunctionRef<void(HeldObject&)> on_held, FunctionRef<void(const SharedPart&)> on_shared)
      : on_held_(on_held), on_shared_(on_shared) {}

  void add_hook(autograd::GradientHook& hook) override { found(held_by(hook)); }
  void add_unpacker(Unpacker& unpacker) override { found(held_by(unpacker)); }
  void add_function(autograd::Function& function) override { found(held_by(function)); }
  void add_attributes(void* attributes) override { found(static_cast<HeldObject*>(attributes)); }
  void add_shared(const SharedPart& part) override { on_shared_(part); }

 private:
  void found(HeldObject* held) const {
    if (held != nullptr) on_held_(*held);
  }

  FunctionRef<void(HeldObject&)> on_held_;
  FunctionRef<void(const SharedPart&)> on_shared_;
};

/// `owner` is a Tensor or a SharedPart.
int traverse(const auto& owner, visitproc visit, void* argument) {
  int result = 0;
  const auto show = [&](PyObject* object) {
    if (result == 0) result = visit(object, argument);
  };
  const auto show_held = [&](HeldObject& held) { show(held.get().ptr()); };
  const auto show_stand_in = [&](const SharedPart& part) {
    const auto found = stand_ins().find(part.address());
    if (found != stand_ins().end() && as_stand_in(found->second).is_accurate()) show(found->second);
  };
  Finder(show_held, show_stand_in).walk(owner);
  return result;
}

void clear(const auto& owner) {
  // Freed after the walk, since that can change the graph.
  std::vector<nb::object> released;
  const auto release = [&](HeldObject& held) { released.push_back(held.release()); };
  const auto skip = [](const SharedPart& /*part*/) {};
  Finder(release, skip).walk(owner);
}

int traverse_stand_in(PyObject* self, visitproc visit, void* argument) {
  const StandIn& stand_in = as_stand_in(self);
  return stand_in.is_accurate() ? traverse(stand_in.part, visit, argument) : 0;
}

int clear_stand_in(PyObject* self) {
  if (as_stand_in(self).part.owners() > 0) clear(as_stand_in(self).part);
  return 0;
}

void free_stand_in(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  std::destroy_at(&as_stand_in(self).part);
  PyObject_GC_Del(self);
  Py_DECREF(type);
}

nb::object make_stand_in_type() {
  PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse_stand_in)},
                         {Py_tp_clear, reinterpret_cast<void*>(clear_stand_in)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(free_stand_in)},
                         {0, nullptr}};
  PyType_Spec spec{"plait._C._StandIn", sizeof(StandIn), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots};
  nb::object type = nb::steal(PyType_FromSpec(&spec));
  if (!type) throw nb::python_error();
  return type;
}

/// For every shared part that the tensors among `objects` lead to.
void make_stand_ins(nb::handle type, nb::handle objects) {
  std::vector<SharedPart> unvisited;
  const auto skip = [](HeldObject& /*held*/) {};
  const auto stand_in_for = [&](const SharedPart& part) {
    if (stand_ins().contains(part.address())) return;
    StandIn* stand_in = PyObject_GC_New(StandIn, reinterpret_cast<PyTypeObject*>(type.ptr()));
    if (stand_in == nullptr) throw nb::python_error();
    std::construct_at(&stand_in->part, part);
    stand_in->references = part.owners();
    for (int64_t i = 1; i < stand_in->references; ++i) Py_INCREF(stand_in);
    PyObject_GC_Track(stand_in);
    stand_ins().emplace(part.address(), &stand_in->base);
    unvisited.push_back(part);
  };
  Finder finder(skip, stand_in_for);
  for (const nb::handle object : objects) {
    if (const Tensor* tensor = as_tensor(object)) finder.walk(*tensor);
  }
  while (!unvisited.empty()) {
    const SharedPart part = std::move(unvisited.back());
    unvisited.pop_back();
    if (part.owners() > 0) finder.walk(part);
  }
}

void drop_stand_ins() {
  for (const auto& [address, object] : std::exchange(stand_ins(), {})) {
    as_stand_in(object).part.watch.reset();
    for (int64_t i = as_stand_in(object).references; i > 0; --i) Py_DECREF(object);
  }
}

void stand_in_during_full_collections() {
  constexpr int kOldestGeneration = 2;
  const nb::module_ gc = nb::module_::import_("gc");
  // Both live as long as the process.
  const nb::handle type = make_stand_in_type().release();
  const nb::handle get_objects = nb::object(gc.attr("get_objects")).release();
  gc.attr("callbacks")
      .attr("append")(nb::cpp_function([=](const std::string& phase, const nb::dict& facts) {
        if (phase == "stop") return drop_stand_ins();
        if (HeldObject::any() && nb::cast<int>(facts["generation"]) == kOldestGeneration) {
          make_stand_ins(type, get_objects());
        }
      }));
}

const Tensor* possible_holder(PyObject* self) {
  return HeldObject::any() ? as_tensor(self) : nullptr;
}

}  // namespace

void show_cycles_to_collector(nb::handle tensor_type) {
  auto* type = reinterpret_cast<PyTypeObject*>(tensor_type.ptr());
  static const traverseproc traverse_attributes = type->tp_traverse;
  static const inquiry clear_attributes = type->tp_clear;
  type->tp_traverse = [](PyObject* self, visitproc visit, void* argument) {
    const int result = traverse_attributes(self, visit, argument);
    const Tensor* tensor = possible_holder(self);
    return result == 0 && tensor != nullptr ? traverse(*tensor, visit, argument) : result;
  };
  type->tp_clear = [](PyObject* self) {
    if (const Tensor* tensor = possible_holder(self)) clear(*tensor);
    return clear_attributes(self);
  };
  stand_in_during_full_collections();
}

}  // namespace plait::python
