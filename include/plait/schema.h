#pragma once

// An op's row is a doc comment, a PLAIT_OP and the declaration beneath them:
//
//     /// Each matrix with zeros above `diagonal`.
//     PLAIT_OP(function, method, in_place, out)
//     Tensor tril(const Tensor& input, int64_t diagonal = 0);
//
// The compiler skips these macros. tools/schema reads them while CMake configures, and writes the
// Python bindings, the autocast wrappers and the kernels' attributes into build/generated. Several
// rows of one name are overloads, of which Python calls the first that fits.
//
// Where the op appears in Python:
//   function, method              `plait.name(input, ...)` and `Tensor.name(...)`
//   functional, special, linalg   `plait.nn.functional.name`, and so on
//   internal                      `plait._C._name`, for the package's own code
//   in_place, in_place_function   `Tensor.name_` and `plait.name_`. They call C++'s `name_` if the
//                                 header declares one, and otherwise copy the result.
//   out                           The function takes `out=`, into which the result is cast.
//   exact_out                     The same, but `out` must have the result's dtype.
//   deciding_out                  The same, and `out` stands in for a missing `dtype` or `device`.
//   alias(names...)               Further names for the function and the methods.
//
// Its arguments are the declaration's, with a struct of options spread out, unless the row has:
//   "name(input, dim=None, *, dtype=None)"
//       Python's signature; see python/bindings/parser/define.h. A parameter goes to the C++
//       parameter or option of its name, or else to the first that is left. None gives C++'s
//       default, or empty Dims. One with an annotation, `stable: bool=False`, goes nowhere.
//       tools/schema/bindings.py knows some of PyTorch's customary names, such as `inplace`.
//   parameter = value             The value of a C++ parameter that Python's signature lacks.
//   via(adapter)                  Calls this function of python/bindings/ops/adapters.h instead.
//
// In both languages:
//   autocast(Rule)                An AutocastRule of src/ops/autocast.h. The op is then defined as
//   autocast(Rule, condition)     `name_uncast`, and `name` is generated to cast and call that.
//   kernel(fields...)             Writes "ops/attributes/name.h", with the struct NameAttributes. A
//                                 field is a parameter's name, or a declaration: `int64_t rows`.
//   traits(names...)              The flags that are set in that struct's KernelTraits.
#define PLAIT_OP(...)

// Python gives an enum as a string: its enumerator in snake case, or else it gets a ValueError.
// This changes the error, or lists other strings:
//
//     PLAIT_CHOICES(GridIndexing, Error, Matrix = "ij", Cartesian = "xy")
#define PLAIT_CHOICES(...)
