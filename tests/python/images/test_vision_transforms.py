"""The transform classes, beside torchvision's."""

import inspect
import pickle

import numpy as np
import pytest
import torch
import torchvision
from torchvision.transforms.autoaugment import _apply_op

import plait
from plait.vision import transforms as T
from snippets import error_lines, lines
from vision_oracle import assert_alike, check, check_error, image, picture, run


def public(module):
    names = [name for name in dir(module) if not name.startswith("_")]
    return {name: getattr(module, name) for name in names if callable(getattr(module, name))}


def parameters(function):
    """Names and defaults."""
    listed = inspect.signature(function).parameters.values()
    return [(p.name, str(p.default).replace("torch", "plait")) for p in listed]


def test_signatures_are_torchvisions():
    ours = public(T) | public(T.functional)
    theirs = public(torchvision.transforms) | public(torchvision.transforms.functional)
    assert ours.keys() - theirs.keys() == {"ImageNormalize", "image_normalize"}
    for name in ours.keys() & theirs.keys():
        assert parameters(ours[name]) == parameters(theirs[name]), name
        if hasattr(theirs[name], "get_params"):
            assert parameters(ours[name].get_params) == parameters(theirs[name].get_params), name


# The settings of the random ones leave them no choice.
@lines("""
    T.Resize(12), T.Resize((9, 40), NEAREST), T.Resize(20, BICUBIC, max_size=22)
    T.CenterCrop(12), T.CenterCrop((30, 9)), T.FiveCrop(8), T.TenCrop((8, 9), vertical_flip=True)
    T.Pad(2), T.Pad((1, 2), fill=1), T.Pad([1, 2, 3, 4], padding_mode="reflect")
    T.RandomCrop((23, 30)), T.RandomCrop((27, 32), (1, 2), fill=1)
    T.RandomCrop((25, 32), 1, True, padding_mode="edge"),
    T.RandomResizedCrop(8, (2, 2), (1, 1)), T.RandomResizedCrop((8, 9), (2, 2), (2, 3), BICUBIC)
    T.RandomHorizontalFlip(1), T.RandomHorizontalFlip(0), T.RandomVerticalFlip(1)
    T.Grayscale(), T.Grayscale(3), T.RandomGrayscale(1), T.RandomInvert(1), T.RandomInvert(0)
    T.RandomPosterize(3, 1), T.RandomSolarize(99, 1), T.RandomAdjustSharpness(2, 1)
    T.RandomAutocontrast(1), T.RandomEqualize(1), T.GaussianBlur((3, 5), 1.5)
    T.ColorJitter(), T.ColorJitter((0.5, 0.5)), T.ColorJitter(contrast=(2, 2))
    T.ColorJitter(saturation=(0.2, 0.2)), T.ColorJitter(hue=(0.25, 0.25))
    T.RandomRotation((31, 31), BILINEAR, True, fill=9), T.RandomRotation((9, 9), 2, center=(1, 2))
    T.RandomAffine((9, 9), (0, 0), (1.5, 1.5), (5, 5, -8, -8), BILINEAR, 9, (4, 5)),
    T.RandomPerspective(0, 1, NEAREST), T.ElasticTransform(0.0, 1.0)
    T.Compose([T.Pad(1), T.Lambda(F.hflip)]), T.RandomApply([T.Pad(1), F.vflip], 1)
    T.RandomChoice([F.hflip, F.vflip, F.invert], [0, 2, 0]), T.RandomOrder([F.hflip, F.vflip])
    fw.nn.Sequential(T.CenterCrop(9), T.RandomApply(fw.nn.ModuleList([T.Pad(1)]), 1)),
""")
def test_transforms_without_chance(source):
    for kind in ("RGB", "bytes"):
        check(f"[transform(x) for transform in ({source})]", kind, levels=1)


@lines("""
    T.Compose([T.ToTensor(), T.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.4))])(x)
    T.Compose([T.PILToTensor(), T.ConvertImageDtype(fw.float), T.ToPILImage("HSV")])(x)
    T.LinearTransformation(r(12, 12), r(12))(r(5, 3, 2, 2))
    T.RandomErasing(1, (1, 1))(F.to_tensor(x))
""")
def test_conversions(source):
    check(source)


def distance(a, b):
    """The largest gap between two samples' distribution functions (Kolmogorov-Smirnov)."""
    values = np.union1d(a, b)
    below = [np.searchsorted(np.sort(sample), values, "right") / len(sample) for sample in (a, b)]
    return np.abs(below[0] - below[1]).max()


@lines("""
    T.RandomResizedCrop.get_params(x, (0.08, 1), (3 / 4, 4 / 3))
    T.RandomResizedCrop.get_params(x, (0.7, 1), (0.2, 1))
    T.RandomCrop.get_params(x, (20, 26))
    T.RandomErasing.get_params(x, (0.02, 0.33), (0.3, 3.3), [0.0])[:4]
    [T.RandomRotation.get_params([-10, 30]), T.GaussianBlur.get_params(0.1, 2)]
    np.hstack(T.RandomAffine.get_params([0, 9], [0.1, 0.3], [1, 2], [0, 5, -9, 0], [30, 23]))
    np.ravel(T.RandomPerspective.get_params(30, 23, 0.5))
    np.hstack(list(map(np.asarray, T.ColorJitter.get_params([0, 2], [1, 3], [0, 1], [-0.1, 0.1]))))
    T.ElasticTransform.get_params([9.0, 30.0], [0.5, 0.8], [5, 8])[0, 2, 3].tolist()
    [T.RandomHorizontalFlip(0.3)(x) is x, T.RandomGrayscale()(x) is x]
    [T.RandomChoice([abs, np.sign, np.square], p)(-3) for p in (None, [1, 2, 5])]
    [T.RandomOrder([abs, np.negative, np.exp])(-2)]
""")
def test_draws_have_torchvisions_distribution(source):
    count, seed = 1000, "import random; random.seed(0); fw.manual_seed(0)"
    ours, theirs = (
        np.array(run(fw, f"{seed}; [{source} for _ in range({count})]", "bytes"), float)
        for fw in (plait, torch)
    )
    # Two samples of one distribution are further apart once in 10,000 times.
    assert max(map(distance, ours.T, theirs.T)) < 2.23 * (2 / count) ** 0.5


@lines("""
    T.RandomCrop(9, 2), T.RandomResizedCrop(9), T.RandomRotation(40), T.RandomAffine(0, (0.5, 0.5))
    T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.GaussianBlur(5), T.RandomPerspective(p=1)
    T.RandomErasing(1, value="random"), T.RandAugment(), T.TrivialAugmentWide(), \
        T.ElasticTransform(50, 2)
""")
def test_the_seed_decides_and_pickles_behave_alike(source):
    def results(transform, seed):
        plait.manual_seed(seed)
        return [transform(image(plait, "bytes")).tolist() for _ in range(3)]

    for transform in run(plait, source):
        first = results(transform, 0)
        assert first == results(pickle.loads(pickle.dumps(transform)), 0) != results(transform, 1)
        assert first != first[:1] * 3


def test_padding_if_needed_lets_the_image_lie_anywhere():
    plait.manual_seed(0)
    crop = T.RandomCrop((3, 2), pad_if_needed=True)
    seen = {tuple(crop(plait.ones(1, 1, 2))[0, :, 0].tolist()) for _ in range(50)}
    assert seen == {(1, 0, 0), (0, 1, 0), (0, 0, 1)}


def test_erasing_fills_one_rectangle():
    plait.manual_seed(0)
    erased = T.RandomErasing(1, value=(1, 2, 3))(plait.zeros(3, 20, 20)).numpy()
    rows, columns = np.nonzero(erased[0])
    assert len(rows) == (np.ptp(rows) + 1) * (np.ptp(columns) + 1)
    assert (erased[:, rows, columns].T == [1, 2, 3]).all()


@pytest.mark.parametrize("name", ["RandAugment", "TrivialAugmentWide", "AutoAugment", "AugMix"])
@pytest.mark.parametrize("strength", [0, 0.3, 1])
def test_policies_choose_among_torchvisions_changes(name, strength):
    ours, theirs = getattr(T, name)(), getattr(torchvision.transforms, name)()
    bins, kind = ours.num_magnitude_bins, "bytes" if name == "AugMix" else "RGB"
    magnitude = round(strength * (bins - 1))
    space = theirs._augmentation_space(bins, *[(23, 30)] * (name != "TrivialAugmentWide"))
    for sign in (1, -1):
        changes = ours._plait_changes(image(plait, kind), None, magnitude, sign)
        assert changes.keys() - space.keys() <= {"Identity", "Invert"}
        for op, (amounts, signed) in space.items():
            amount = float(amounts[magnitude]) * (sign if signed else 1) if amounts.ndim else 0.0
            expected = _apply_op(image(torch, kind), op, amount, theirs.interpolation, None)
            # torchvision's amounts are rounded to float32.
            assert_alike(changes[op](), expected, levels=1, strays=0.005)


@pytest.mark.parametrize("policy", ["imagenet", "cifar10", "svhn"])
def test_autoaugment_has_the_published_policies(policy):
    ours, theirs = (
        library.AutoAugment(library.AutoAugmentPolicy(policy))
        for library in (T, torchvision.transforms)
    )
    assert ours.policies == theirs.policies
    ours.policies = [(("Invert", 1, None), ("Rotate", 0, 9))]
    assert_alike(ours(picture()), T.functional.invert(picture()))


def test_augmix_changes_an_image_as_much_as_torchvisions():
    plait.manual_seed(0), torch.manual_seed(0)
    ours, theirs = (
        np.mean([np.abs(np.asarray(mix(x), float) - x).mean() for x in [picture()] * 100])
        for mix in (T.AugMix(8), torchvision.transforms.AugMix(8))
    )
    assert ours == pytest.approx(theirs, rel=0.15)


def test_subclasses_choose_their_own_crop():
    class Corner(T.RandomResizedCrop):
        @staticmethod
        def get_params(img, scale, ratio):
            return 0, 0, 4, 4

    class Scaled(T.ToTensor):
        def __init__(self, factor):
            self.factor = factor

        def __call__(self, pic):
            return super().__call__(pic) * self.factor

    assert_alike(Scaled(2)(Corner(4)(picture())), image(torch, "floats")[:, :4, :4] * 2)


def test_printing():
    pipeline = T.Compose([T.Resize(8), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(0, 1)])
    assert repr(pipeline).splitlines() == [
        "Compose(",
        "    Resize(size=8, interpolation=bilinear, max_size=None, antialias=True)",
        "    RandomHorizontalFlip(p=0.5)",
        "    ToTensor()",
        "    Normalize(mean=0, std=1, inplace=False)",
        ")",
    ]


@error_lines("""
    T.Resize("8")(x) -> Resize: expected size
    T.Resize((1, 2, 3)) -> Resize: expected size
    T.Pad((1, 2, 3)) -> Pad: expected padding
    T.RandomCrop(31)(x) -> 31
    T.RandomResizedCrop(8, scale=0.5) -> scale to be .min, max.
    T.ColorJitter(-1) -> brightness
    T.ColorJitter(hue=0.6) -> hue
    T.RandomRotation(-5) -> degrees
    T.RandomAffine(0, translate=(2, 0)) -> translate from 0 to 1
    T.RandomAffine(0, scale=(0, 1)) -> positive scale
    T.GaussianBlur(2) -> odd
    T.GaussianBlur(3, (2, 1)) -> sigma
    T.RandomErasing(value="noise") -> random
    T.RandomErasing(p=2) -> p from 0 to 1
    T.LinearTransformation(r(2, 3), r(2)) -> square matrix
    T.Lambda(3) -> expected a function
    T.Compose([T.ToTensor])(x) -> write ToTensor
    T.Compose(T.ToTensor())(x) -> a list of transforms
""")
def test_errors(source, match):
    check_error(source, match)
