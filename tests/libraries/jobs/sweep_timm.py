"""A small model of each of timm's families, at a small size of image if it takes one."""

import re

import timm
import timm.models

import kit

MAY_BE_RANDOM = False
#: Parts of names, from the smallest models up.
SMALL = """
    test atto zepto femto pico nano xxs xx_small micro mini tiny _ti _xs _t$ _t_ b0 _m0 n0 _s0
    _0\\d\\d
    _a0 small _s$ _s_ 10t _d1_ 18 11 (?<!\\d)12 14 19 [234]\\d(?!\\d) 50 68 base
"""


def names():
    def rank(name):
        ranks = (rank for rank, part in enumerate(SMALL.split()) if re.search(part, name))
        return next(ranks, len(SMALL)), len(name), name

    families = (timm.list_models(module=family) for family in timm.list_modules())
    return [min(models, key=rank) for models in families if models]


def build(name, is_reloaded):
    model = kit.filled(timm.create_model(name, num_classes=10))
    config = model.pretrained_cfg
    channels, size, _ = config["input_size"]
    if not config.get("fixed_input_size"):
        size = max(config.get("min_input_size", (0, 96))[1], 96 if size % 32 == 0 else size)
        size = config["input_size"][1] if size == 96 and "224" in name else size
    return model, {"x": kit.normal(2, channels, size, size)}
