// Fits the library into the interpreter: its lock, signals, warnings and exceptions.

#include "core/host.h"

#include <unistd.h>

#include "binder.h"
#include "core/memory_users.h"
#include "raise.h"

namespace plait::python {
namespace {

/// Releases the interpreter's lock until the end of the scope.
class Unlocked {
 public:
  Unlocked() : state_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // An exiting interpreter ends daemon threads by unwinding them, which would free Python
      // objects without the lock. Such a thread waits for the process to end instead.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_;
};

void run_unlocked(FunctionRef<void()> work) {
  if (PyGILState_Check() == 0) return work();
  const UnlockedWork running;
  const Unlocked unlocked;
  work();
}

void check_interrupt() {
  if (PyGILState_Check() != 0 && PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Only the main thread handles signals. Others must not take the lock from an exiting interpreter.
void check_interrupt_unlocked() {
  if (gettid() != getpid()) return;
  const nb::gil_scoped_acquire locked;
  check_interrupt();
}

void warn(const std::string& message) {
  const nb::gil_scoped_acquire locked;
  if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 1) != 0) throw nb::python_error();
}

/// The innermost frame that belongs neither to plait nor to the standard library.
std::string call_site() {
  if (PyGILState_Check() == 0) return {};
  static const nb::handle kStandard = nb::borrow(PySys_GetObject("stdlib_module_names")).release();
  for (nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame())); frame;) {
    auto* own = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const nb::object module = nb::steal(PyFrame_GetGlobals(own)).attr("get")("__name__");
    const nb::object package = nb::str(module).attr("partition")(".")[0];
    if (!package.equal(nb::str("plait")) && PySet_Contains(kStandard.ptr(), package.ptr()) != 1) {
      const nb::bytes file(
          frame.attr("f_code").attr("co_filename").attr("encode")("utf-8", "replace"));
      return fmt::format("{}, line {}", file.c_str(), PyFrame_GetLineNumber(own));
    }
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(own)));
  }
  return {};
}

std::string stack_trace() {
  const nb::gil_scoped_acquire locked;
  const nb::object lines = nb::module_::import_("traceback").attr("format_stack")();
  return nb::bytes(nb::str("").attr("join")(lines).attr("encode")("utf-8", "replace")).c_str();
}

// They live as long as the process.
PyObject* out_of_memory_type = nullptr;
PyObject* linalg_error_type = nullptr;
PyObject* unavailable_type = nullptr;

std::vector<std::string> package_folders() {
  std::vector<std::string> folders;
  for (const nb::handle entry : nb::module_::import_("sys").attr("path")) {
    if (!nb::isinstance<nb::str>(entry)) continue;
    folders.emplace_back(nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(entry.ptr())).c_str());
  }
  return folders;
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const IndexError& error) {
    raise(PyExc_IndexError, error);
  } catch (const ValueError& error) {
    raise(PyExc_ValueError, error);
  } catch (const TypeError& error) {
    raise(PyExc_TypeError, error);
  } catch (const NotImplementedError& error) {
    raise(PyExc_NotImplementedError, error);
  } catch (const OutOfMemoryError& error) {
    raise(out_of_memory_type, error);
  } catch (const LinAlgError& error) {
    raise(linalg_error_type, error);
  } catch (const UnavailableError& error) {
    raise(unavailable_type, error);
  } catch (const FileError& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path().c_str());
  } catch (const Error& error) {
    raise(PyExc_RuntimeError, error);
  }
}

}  // namespace

void bind_host(Binder& binder) {
  host() = {.run_unlocked = run_unlocked,
            .check_interrupt = check_interrupt,
            .check_interrupt_unlocked = check_interrupt_unlocked,
            .warn = warn,
            .stack_trace = stack_trace,
            .call_site = call_site,
            .package_folders = package_folders()};
  out_of_memory_type = PyErr_NewExceptionWithDoc(
      "plait._C.OutOfMemoryError", "An allocation was refused. The program can go on.",
      PyExc_RuntimeError, nullptr);
  binder.module.attr("OutOfMemoryError") = nb::handle(out_of_memory_type);
  linalg_error_type = PyErr_NewExceptionWithDoc(
      "plait._C._LinAlgError",
      "A matrix is singular or not positive definite, or a factorization did not converge.",
      PyExc_RuntimeError, nullptr);
  binder.module.attr("_LinAlgError") = nb::handle(linalg_error_type);
  // PyTorch raises the one where it finds no driver, and the other where it was built without one.
  const nb::tuple bases =
      nb::make_tuple(nb::handle(PyExc_RuntimeError), nb::handle(PyExc_AssertionError));
  unavailable_type = PyErr_NewExceptionWithDoc(
      "plait._C.UnavailableError", "A device has no driver here, or its driver finds no hardware.",
      bases.ptr(), nullptr);
  binder.module.attr("UnavailableError") = nb::handle(unavailable_type);
  nb::register_exception_translator(translate);
}

}  // namespace plait::python
