"""The hooks that tests/data/modules1.pickle names."""


def doubled(module, args, kwargs, output):
    return 2 * output


def renamed(module, state, prefix, *_):
    state[f"{prefix}bias"] = state.pop(f"{prefix}offset")
