"""The samplers and densities beneath plait.distributions."""

from op_table import FLOATS, K, M, custom, normal, positive, row, uniform, unit

WIDE = FLOATS[:2]


def density(name, family, value, *parameters):
    def call(fw, x, *given):
        return getattr(fw.distributions, family)(*given, validate_args=False).log_prob(x)

    return row(f"_C._{name}_log_prob", value, *parameters, call=call, dtypes=WIDE)


def normal_kl(fw, *parameters):
    p, q = (fw.distributions.Normal(*parameters[i : i + 2], validate_args=False) for i in (0, 2))
    return fw.distributions.kl_divergence(p, q)


def von_mises(fw, concentration):
    return fw.distributions.VonMises(0, concentration, validate_args=False).sample()


# A sample's gradient keeps its quantile, not its seed, so finite differences do not apply;
# test_sampling.py checks it.
SAMPLER = {"random": True, "order": 0}

ROWS = [
    row("_standard_gamma", positive(M, K), **SAMPLER),
    row("_sample_dirichlet", positive(M, K), **SAMPLER),
    row("_C._standard_von_mises", positive(M, K), call=von_mises, dtypes=WIDE, **SAMPLER),
    row("binomial", uniform(M, K, low=0, high=60), unit(K), **SAMPLER),
    density("normal", "Normal", normal(M, K), normal(K), positive(M, K)),
    density("laplace", "Laplace", normal(M, K), normal(K), positive(M, K)),
    density("cauchy", "Cauchy", normal(M, K), normal(K), positive(M, K)),
    density("student_t", "StudentT", normal(M, K), positive(K), normal(K), positive(K)),
    density("gamma", "Gamma", positive(M, K), positive(K), positive(K)),
    density("beta", "Beta", unit(M, K), positive(K), positive(K)),
    density(
        "poisson",
        "Poisson",
        custom(M, K, values=lambda rng, shape: rng.integers(0, 9, shape), grad=False),
        positive(K),
    ),
    row(
        "_C._normal_kl",
        *(normal(M, K), positive(M, K), normal(K), positive(K)),
        call=normal_kl,
        dtypes=WIDE,
    ),
]
