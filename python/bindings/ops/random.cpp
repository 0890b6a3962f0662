#include "plait/ops/random.h"

#include <cstdint>
#include <optional>

#include "binder.h"
#include "core/backend.h"
#include "plait/ops/creation.h"
#include "plait/ops/derived_samplers.h"

namespace plait::python {
namespace {

const Generator& or_default(const Generator* generator) {
  return generator != nullptr ? *generator : default_generator();
}

/// As in PyTorch, it takes whatever `int()` does, and a negative seed wraps around.
uint64_t load_seed(nb::handle object) {
  const nb::int_ seed(object);
  uint64_t unsigned_seed = 0;
  if (nb::try_cast(seed, unsigned_seed)) return unsigned_seed;
  int64_t signed_seed = 0;
  PLAIT_CHECK_AS(ValueError, nb::try_cast(seed, signed_seed),
                 "manual_seed: expected a seed in [-2**63, 2**64), but got {}",
                 nb::str(seed).c_str());
  return static_cast<uint64_t>(signed_seed);
}

void bind_generator(nb::module_& module) {
  constexpr auto kSameObject = nb::rv_policy::reference;
  nb::class_<Generator>(module, "Generator", "A seeded source of random numbers.")
      .def(
          "__init__",
          [](Generator* self, const OptionalDevice& device) {
            // One kind of generator serves every device, provided that there is such a device.
            if (device) backend_of(device->get());
            new (self) Generator();
          },
          "device"_a = nb::none())
      .def_prop_ro("device", [](const Generator& /*self*/) { return Device(); })
      .def(
          "manual_seed",
          [](const Generator& self, nb::handle seed) { return &self.manual_seed(load_seed(seed)); },
          "seed"_a, kSameObject, nb::sig("def manual_seed(self, seed: int) -> Generator"),
          "Starts the sequence that belongs to `seed`, and returns this generator.")
      .def("seed", &Generator::seed, "Starts from an unpredictable seed, and returns it.")
      .def("initial_seed", &Generator::initial_seed, "The seed of the current sequence.")
      .def("get_state", &Generator::get_state, "The position in the sequence, as a uint8 tensor.")
      .def("set_state", &Generator::set_state, "new_state"_a, kSameObject,
           "Returns to a state from `get_state`, and returns this generator.")
      .def("__getstate__", &Generator::get_state)
      .def("__setstate__", [](Generator& self, const Tensor& state) {
        new (&self) Generator(Generator().set_state(state));
      });

  module.attr("default_generator") = nb::cast(&default_generator(), kSameObject);
  module.def(
      "manual_seed", [](nb::handle seed) { return &manual_seed(load_seed(seed)); }, "seed"_a,
      kSameObject, nb::sig("def manual_seed(seed: int) -> Generator"),
      "Seeds the default generator, and returns it.");
  module.def(
      "seed", [] { return default_generator().seed(); },
      "Gives the default generator an unpredictable seed, and returns the seed.");
  module.def(
      "initial_seed", [] { return default_generator().initial_seed(); },
      "The default generator's seed.");
  module.def(
      "get_rng_state", [] { return default_generator().get_state(); },
      "The default generator's state, as a uint8 tensor.");
  module.def(
      "set_rng_state", [](const Tensor& state) { default_generator().set_state(state); },
      "new_state"_a, "Returns the default generator to a state from `get_rng_state`.");
}

#define PLAIT_GENERATOR_KEYWORD "generator"_a = nb::none()
#define PLAIT_LIKE_KEYWORDS \
  PLAIT_GENERATOR_KEYWORD, PLAIT_FACTORY_KEYWORDS, "memory_format"_a = nb::none()

void bind_float_factory(nb::module_& module, const char* name, decltype(&plait::rand) factory,
                        const char* doc) {
  module.def(
      name,
      [=](const nb::args& size, const Generator* generator, OptionalDType dtype,
          const OptionalDevice& device, bool requires_grad) {
        return factory(variadic_dims(name, size), make_options(dtype, device, requires_grad),
                       or_default(generator));
      },
      "size"_a, PLAIT_GENERATOR_KEYWORD, PLAIT_FACTORY_KEYWORDS, doc);
  module.def(
      name,
      [=](const Dims& size, const Generator* generator, OptionalDType dtype,
          const OptionalDevice& device, bool requires_grad) {
        return factory(size, make_options(dtype, device, requires_grad), or_default(generator));
      },
      nb::kw_only(), "size"_a, PLAIT_GENERATOR_KEYWORD, PLAIT_FACTORY_KEYWORDS);
}

void bind_float_like(nb::module_& module, const char* name, decltype(&rand_like) factory,
                     const char* doc) {
  module.def(
      name,
      [=](const Tensor& input, const Generator* generator, OptionalDType dtype,
          const OptionalDevice& device, bool requires_grad, OptionalFormat format) {
        return factory(input, make_like_options(dtype, device, requires_grad),
                       format.value_or(MemoryFormat::Preserve), or_default(generator));
      },
      "input"_a, nb::kw_only(), PLAIT_LIKE_KEYWORDS, doc);
}

void bind_integer_factories(nb::module_& module) {
  // `Low` is empty in the overloads that leave out the lower bound.
  const auto bind = [&]<typename... Low>(const auto&... low_name) {
    module.def(
        "randint",
        [](Low... low, int64_t high, const Dims& size, const Generator* generator,
           OptionalDType dtype, const OptionalDevice& device, bool requires_grad) {
          return randint((low + ... + 0), high, size, make_options(dtype, device, requires_grad),
                         or_default(generator));
        },
        low_name..., "high"_a, "size"_a, nb::kw_only(), PLAIT_GENERATOR_KEYWORD,
        PLAIT_FACTORY_KEYWORDS, "Uniform samples of the integers in [low, high).");
    module.def(
        "randint_like",
        [](const Tensor& input, Low... low, int64_t high, const Generator* generator,
           OptionalDType dtype, const OptionalDevice& device, bool requires_grad,
           OptionalFormat format) {
          return randint_like(input, (low + ... + 0), high,
                              make_like_options(dtype, device, requires_grad),
                              format.value_or(MemoryFormat::Preserve), or_default(generator));
        },
        "input"_a, low_name..., "high"_a, nb::kw_only(), PLAIT_LIKE_KEYWORDS,
        "`randint` with the shape, dtype and device of input.");
  };
  bind.operator()<>();
  bind.operator()<int64_t>("low"_a);
  module.def(
      "randperm",
      [](int64_t n, const Generator* generator, OptionalDType dtype, const OptionalDevice& device,
         bool requires_grad) {
        return randperm(n, make_options(dtype, device, requires_grad), or_default(generator));
      },
      "n"_a, nb::kw_only(), PLAIT_GENERATOR_KEYWORD, PLAIT_FACTORY_KEYWORDS,
      "The integers from 0 to n - 1, shuffled.");
}

void bind_distributions(Binder& binder) {
  binder.module.def(
      "normal",
      [](const Operand& mean, const Operand& std, const Generator* generator, const Tensor& out) {
        return deliver("normal", out, normal(mean, std, or_default(generator)), {});
      },
      "mean"_a, "std"_a = 1.0, nb::kw_only(), PLAIT_GENERATOR_KEYWORD, PLAIT_OUT_KEYWORD,
      "One normal sample for each broadcast pair of mean and std.");
  binder.module.def(
      "normal",
      [](Scalar mean, Scalar std, const Dims& size, const Generator* generator, OptionalDType dtype,
         const OptionalDevice& device, bool requires_grad) {
        return normal(mean.as<double>(), std.as<double>(), size,
                      make_options(dtype, device, requires_grad), or_default(generator));
      },
      "mean"_a, "std"_a, "size"_a, nb::kw_only(), PLAIT_GENERATOR_KEYWORD, PLAIT_FACTORY_KEYWORDS,
      "Normal samples that share one mean and std.");
  binder.function_and_method(
      "bernoulli",
      [](const Tensor& input, const Generator* generator, const Tensor& out) {
        return deliver("bernoulli", out, bernoulli(input, or_default(generator)), {input});
      },
      nb::kw_only(), PLAIT_GENERATOR_KEYWORD, PLAIT_OUT_KEYWORD,
      "1 with the probability that each element gives, and otherwise 0.");
  binder.function_and_method(
      "bernoulli",
      [](const Tensor& input, double p, const Generator* generator) -> Tensor {
        return bernoulli_(empty_like(input), p, or_default(generator));
      },
      "p"_a, nb::kw_only(), PLAIT_GENERATOR_KEYWORD,
      "1 with probability p and otherwise 0, in the shape and dtype of input.");
}

void bind_in_place(nb::class_<TensorObject>& tensor) {
  // `from` is a keyword, so no signature can hold PyTorch's name for the lower bound.
  tensor.def(
      "uniform_",
      [](const Tensor& self, Scalar from, Scalar to, const Generator* generator) {
        return uniform_(self, from.as<double>(), to.as<double>(), or_default(generator));
      },
      "from_"_a = 0, "to"_a = 1, nb::kw_only(), PLAIT_GENERATOR_KEYWORD,
      "Fills this tensor with uniform samples from [from_, to).");
  tensor.def(
      "normal_",
      [](const Tensor& self, Scalar mean, Scalar std, const Generator* generator) {
        return normal_(self, mean.as<double>(), std.as<double>(), or_default(generator));
      },
      "mean"_a = 0, "std"_a = 1, nb::kw_only(), PLAIT_GENERATOR_KEYWORD,
      "Fills this tensor with normal samples.");
  tensor.def(
      "bernoulli_",
      [](const Tensor& self, const Operand& p, const Generator* generator) {
        return bernoulli_(self, p, or_default(generator));
      },
      "p"_a = 0.5, nb::kw_only(), PLAIT_GENERATOR_KEYWORD,
      "Fills this tensor with 1 with probability p, and otherwise with 0.");
  tensor.def(
      "random_",
      [](const Tensor& self, std::optional<int64_t> to, const Generator* generator) {
        return random_(self, 0, to, or_default(generator));
      },
      "to"_a = nb::none(), nb::kw_only(), PLAIT_GENERATOR_KEYWORD,
      "Fills this tensor with integers below `to`, or as far as its dtype holds every one.");
  tensor.def(
      "random_",
      [](const Tensor& self, int64_t from, std::optional<int64_t> to, const Generator* generator) {
        return random_(self, from, to, or_default(generator));
      },
      "from_"_a, "to"_a.none(), nb::kw_only(), PLAIT_GENERATOR_KEYWORD);
}

void bind_draws(Binder& binder) {
  binder.module.def(
      "multinomial",
      [](const Tensor& input, int64_t count, bool replacement, const Generator* generator,
         const Tensor& out) {
        return deliver("multinomial", out,
                       multinomial(input, count, replacement, or_default(generator)), {input});
      },
      "input"_a, "num_samples"_a, "replacement"_a = false, nb::kw_only(), PLAIT_GENERATOR_KEYWORD,
      PLAIT_OUT_KEYWORD, "Draws positions from a vector of weights, or from each row of a matrix.");
  binder.tensor.def(
      "multinomial",
      [](const Tensor& self, int64_t count, bool replacement, const Generator* generator) {
        return multinomial(self, count, replacement, or_default(generator));
      },
      "num_samples"_a, "replacement"_a = false, nb::kw_only(), PLAIT_GENERATOR_KEYWORD,
      "See `plait.multinomial`.");
  binder.module.def(
      "poisson",
      [](const Tensor& input, const Generator* generator) {
        return poisson(input, or_default(generator));
      },
      "input"_a, PLAIT_GENERATOR_KEYWORD, "One Poisson count for each rate.");
  const auto filler = []<typename... Numbers>(auto fill) {
    return [=](const Tensor& self, Numbers... numbers, const Generator* generator) {
      return fill(self, numbers..., or_default(generator));
    };
  };
  binder.tensor.def("exponential_", filler.operator()<double>(exponential_), "lambd"_a = 1.0,
                    nb::kw_only(), PLAIT_GENERATOR_KEYWORD,
                    "Fills this tensor with exponential samples of rate lambd.");
  binder.tensor.def("geometric_", filler.operator()<double>(geometric_), "p"_a, nb::kw_only(),
                    PLAIT_GENERATOR_KEYWORD,
                    "Fills this tensor with the number of trials up to a first success.");
  binder.tensor.def("cauchy_", filler.operator()<double, double>(cauchy_), "median"_a = 0.0,
                    "sigma"_a = 1.0, nb::kw_only(), PLAIT_GENERATOR_KEYWORD,
                    "Fills this tensor with Cauchy samples.");
  binder.tensor.def("log_normal_", filler.operator()<double, double>(log_normal_), "mean"_a = 1.0,
                    "std"_a = 2.0, nb::kw_only(), PLAIT_GENERATOR_KEYWORD,
                    "Fills this tensor with samples whose logarithms are normal.");
}

template <auto kDropout>
Tensor overwriting(const Tensor& input, double p, bool train, const Generator& generator) {
  return input.copy_(kDropout(input, p, train, generator));
}

template <typename Result>
void bind_dropout(nb::module_& module, const char* name,
                  Result (*function)(const Tensor&, double, bool, const Generator&),
                  const char* doc) {
  module.def(
      name,
      [=](const Tensor& input, double p, bool train) -> Tensor {
        return function(input, p, train, default_generator());
      },
      "input"_a, "p"_a, "train"_a, doc);
}

}  // namespace

void bind_random(Binder& binder) {
  nb::module_& module = binder.module;
  bind_generator(module);
  bind_float_factory(module, "rand", plait::rand, "Uniform samples from [0, 1).");
  bind_float_factory(module, "randn", randn, "Normal samples with mean 0 and variance 1.");
  bind_float_like(module, "rand_like", rand_like,
                  "`rand` with the shape, dtype and device of input.");
  bind_float_like(module, "randn_like", randn_like,
                  "`randn` with the shape, dtype and device of input.");
  bind_integer_factories(module);
  bind_distributions(binder);
  bind_in_place(binder.tensor);
  bind_draws(binder);
  bind_dropout(module, "alpha_dropout", alpha_dropout,
               "The dropout for SELU networks, which keeps the mean and the variance.");
  bind_dropout(module, "feature_alpha_dropout", feature_alpha_dropout,
               "`alpha_dropout` of whole channels of an (N, C, ...) input.");
  bind_dropout(module, "alpha_dropout_", overwriting<alpha_dropout>, "`alpha_dropout` in place.");
  bind_dropout(module, "feature_alpha_dropout_", overwriting<feature_alpha_dropout>,
               "`feature_alpha_dropout` in place.");
  bind_dropout(module, "dropout", dropout,
               "If train, zeroes each element with probability p and scales up the others.");
  bind_dropout(module, "dropout_", dropout_, "`dropout` in place.");
  bind_dropout(module, "feature_dropout", feature_dropout,
               "`dropout` of whole channels of an (N, C, ...) input.");
  bind_dropout(module, "feature_dropout_", feature_dropout_, "`feature_dropout` in place.");
}

}  // namespace plait::python
