"""transforms.v2 and tv_tensors, beside torchvision's."""

import copy
import inspect
import pickle

import numpy as np
import pytest
import torch
import torchvision.transforms.v2

import plait
from plait.utils.data import DataLoader
from plait.vision import datasets, tv_tensors
from plait.vision.transforms import v2
from snippets import error_lines, evaluate, lines
from vision_oracle import LIBRARIES, PIXELS, assert_alike, image

BOXES = [[2, 3, 12, 14], [16, 1, 29, 8], [9, 10, 20, 22]]


def run(fw, source):
    vision = LIBRARIES[fw]
    T, tv = vision.transforms.v2, vision.tv_tensors

    def boxes(format="XYXY", dtype=fw.float32, values=BOXES, **options):
        corners = fw.tensor(values, dtype=dtype).view(-1, 4)
        converted = T.functional.convert_bounding_box_format(corners, "XYXY", format)
        return tv.BoundingBoxes(converted, format=format, canvas_size=(23, 30), **options)

    scope = {kind: image(fw, kind) for kind in ("bytes", "floats", "batch", "grey")}
    scope |= {"pil": image(fw, "RGB"), "pixels": PIXELS.copy(), "boxes": boxes}
    scope |= {"img": tv.Image(scope["floats"]), "video": tv.Video(scope["batch"])}
    scope |= {"mask": tv.Mask(scope["bytes"][0].long() % 5), "masks": tv.Mask(scope["bytes"] > 99)}
    target = {"boxes": boxes(), "labels": fw.arange(3), "masks": tv.Mask(scope["bytes"] // 99)}
    scope |= {"target": target | {"id": "a"}}
    return evaluate(fw, source, T=T, F=T.functional, tv=tv, **scope)


def assert_same_sample(ours, theirs, slack=1e-4, **tolerance):
    """The values, the nesting, the classes, and what boxes know."""
    assert type(ours).__name__ == type(theirs).__name__
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(theirs, tuple | list):
        for a, b in zip(ours, theirs, strict=True):
            assert_same_sample(a, b, slack, **tolerance)
    elif isinstance(ours, tv_tensors.BoundingBoxes):
        assert (ours.format.value, ours.clamping_mode) == (
            theirs.format.value,
            theirs.clamping_mode,
        )
        assert (ours.canvas_size, ours.numpy().dtype) == (
            tuple(theirs.canvas_size),
            theirs.numpy().dtype,
        )
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=slack)
    else:
        assert_alike(ours, theirs, **tolerance)


def check(source, **tolerance):
    assert_same_sample(run(plait, source), run(torch, source), **tolerance)


EVERY_KIND = 'pil, floats, img, video, mask, masks, boxes(), boxes("XYWH"), boxes("CXCYWH")'


@lines("""
    horizontal_flip(x)
    vflip(x)
    resize(x, 12)
    resize(x, None, "bicubic", 41)
    resize(x, (9, 17), T.InterpolationMode.NEAREST_EXACT)
    resize(x, [11, 45], "lanczos")
    crop(x, -2, 10, 15, 25)
    center_crop(x, [27, 11])
    resized_crop(x, 3, 4, 15, 12, [20, 20])
    pad(x, [1, -4, 3, 2], 1)
    rotate(x, 31.7, center=[9, 8])
    rotate(x, -90, expand=True)
    rotate(x, 180)
    affine(x, 13.3, [2, -3], 1.21, [5.5, -9], fill=1)
    perspective(x, None, None, "nearest", coefficients=[0.91, 0.13, 1.3, 0, 1.07, -2.1, 3e-3, 0])
    perspective(x, [[0, 0], [29, 0], [29, 22], [0, 22]], [[3, 1], [27, 5], [26, 20], [1, 18]], 0)
    elastic(x, r(1, 23, 30, 2).float() / 20, "nearest")
""")
def test_geometry_of_every_kind(source):
    # torchvision rounds a projection to float32, which takes a pixel across a border.
    check(f"[F.{source} for x in ({EVERY_KIND})]", strays=0.002 * ("perspective" in source))


@lines("""
    [F.resize(boxes(kind, fw.int64), 9) for kind in ("XYXY", "XYWH", "CXCYWH")]
    [F.hflip(F.crop(boxes(kind, fw.int32), 2, 5, 9, 9)) for kind in ("XYXY", "XYWH", "CXCYWH")]
    F.crop(boxes(clamping_mode=None), 5, 5, 9, 9)
    [F.rotate(F.resize(x, 9), 20) for x in (boxes(values=[]), tv.Mask(masks[:0]))]
    F.convert_bounding_box_format(boxes("XYWH", fw.int64), new_format="CXCYWH")
    x = boxes(); F.convert_bounding_box_format(x, new_format="xywh", inplace=True), x
    F.clamp_bounding_boxes(boxes("XYWH") * 2, "XYWH", (23, 30), "hard")
    F.sanitize_bounding_boxes(F.crop(boxes(), 0, 0, 12, 14), min_size=3)
    F.pad(F.resize(img, [fw.tensor(5), 6]), [0, 1, fw.tensor(2), np.int64(3)])
    F.pad(mask, 3, padding_mode="reflect"), F.pad(img, 2, [0.1, 0.2, 0.3])
    [(F.get_size(x), F.get_dimensions(x), F.get_num_channels(x)) for x in (pil, video, grey[0])]
    F.get_size(boxes()), F.get_num_frames(video), F.uniform_temporal_subsample(video, 3)
    F.to_image(pixels), F.to_image(pil), F.to_image(grey[0]), F.to_pil_image(img)
    F.to_dtype(img, fw.uint8, True), F.to_dtype(mask, scale=True), F.to_dtype_image(bytes, fw.half)
    F.normalize(video, [0.5], [0.1, 0.2, 0.3]), F.five_crop(img, 5), F.ten_crop(pil, [4, 6])
    [F.posterize(x, 3) for x in (img, bytes.short() * 99, bytes[:2], pil)]
    [F.invert(F.solarize(x, 0.4)) for x in (img, floats[:2], grey[0])], F.equalize(video)
    [F.grayscale_to_rgb(x) for x in (grey, img, pil.convert("L"))], F.adjust_gamma(img, 0.7)
    [F.permute_channels(x, [2, 0, 1]) for x in (pil, video)], F.erase(pil, 1, 2, 3, 4, fw.tensor(9))
    F.adjust_hue(F.adjust_contrast(F.adjust_saturation(F.adjust_brightness(img, 0.9), 2), 0.5), 0.2)
    F.gaussian_blur(F.autocontrast(F.adjust_sharpness(video, 2)), [3, 5])
    F.jpeg(tv.Video(bytes[None]), 30)
    F.gaussian_noise(img, 0.3, 0), F.gaussian_noise(bytes, 0.2, 0)
""")
def test_functions(source):
    check(source)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("size", [(9, 11), (40, 47), (23, 8), (5, 30)])
def test_bytes_are_resized_as_by_pillow(mode, size):
    check(f"F.resize(bytes, {size}, '{mode}')", levels=1)
    planes = plait.from_numpy(PIXELS).permute(2, 0, 1).expand(2, -1, -1, -1)[..., 1:]
    resized = v2.functional.resize(planes, size, mode)
    for plane, result in zip(planes[1], resized[1], strict=True):
        expected = v2.functional.resize(v2.functional.to_pil_image(plane), size, mode)
        np.testing.assert_array_equal(result.numpy(), expected)


def test_bytes_are_resized_within_a_trace():
    graph = plait.trace(lambda x: v2.functional.resize(x, 9), plait.zeros(3, 23, 30).byte())
    assert_alike(graph(image(plait, "bytes")), run(torch, "F.resize(bytes, 9)"), levels=1)


@lines("""
    T.Compose([T.ToImage(), T.ToDtype(fw.float32, True), T.Resize(12)])(pil, target)
    T.Compose([T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1), T.ToPureTensor()])([img, target])
    T.RandomHorizontalFlip(1)(floats, grey, mask), T.RandomHorizontalFlip(1)(grey, {"a": [img, 3]})
    T.Pad(2, {tv.Image: 0.5, "others": 2})(img, mask), T.RandomHorizontalFlip(0)(img, mask)
    T.RandomCrop((27, 34), 2, fill={tv.Mask: 9, "others": 0})(img, mask, target)
    T.RandomResizedCrop(9, (1, 1), (30 / 23, 30 / 23))(img, target)
    T.RandomRotation((90, 90), expand=True)(img, target)
    T.RandomAffine((0, 0), scale=(1.37, 1.37), shear=(7, 7))(img, target)
    T.RandomPerspective(0, 1, "nearest")(img, mask), T.ElasticTransform(0, 2, "nearest")(img, mask)
    T.ColorJitter(contrast=(0.6, 0.6))(img, target), T.GaussianBlur(3, 0.8)(video, mask)
    T.RandomApply([T.RandomInvert(1), T.RandomSolarize(0.3, 1), T.RandomPosterize(2, 1)], 1)(img, 1)
    T.RandomChoice([T.Identity(), T.RandomEqualize(1)], [0, 1])(bytes, mask)
    T.RandomOrder([T.RandomAdjustSharpness(2, 1)])(img), T.RandomAutocontrast(1)(img)
    T.Grayscale()(img), T.RandomGrayscale(1)(img), T.RGB()(grey), T.JPEG(40)(bytes)
    T.ToDtype(fw.float64)(img, target), T.ConvertImageDtype(fw.uint8)(img, target)
    T.ToDtype({tv.Mask: fw.int16, "others": None})(img, target), T.PILToTensor()(pil, 1)
    T.Normalize([0.5], [2])(img, target), T.ToPILImage()(img, mask), T.FiveCrop(4)(img, 3)
    T.LinearTransformation(fw.eye(690) * 2, fw.ones(690))(tv.Image(grey)), T.TenCrop(4)(img)
    T.Lambda(lambda x: x + 1, int, tv.Mask)(img, mask, 2), T.UniformTemporalSubsample(1)(video)
    T.ScaleJitter((40, 20), (1.1, 1.1))(img, target), T.RandomShortestSize(40, 45)(img, target)
    T.RandomResize(9, 10)(img, target), T.RandomZoomOut(0, (1, 1), 1)(img, target)
    T.Compose([T.CenterCrop((23, 6)), T.SanitizeBoundingBoxes(2)])(img, target)
    T.SanitizeBoundingBoxes(8, labels_getter=lambda x: x[2:])(boxes(), 1, fw.ones(3, 2), fw.ones(3))
    T.ConvertBoundingBoxFormat("CXCYWH")(target), T.SetClampingMode(None)(target)
    T.ClampBoundingBoxes()(tv.wrap(boxes() * 2, like=boxes()))
""")
def test_transforms_without_chance(source):
    check(source)


def test_every_class_has_torchvisions_arguments():
    def arguments(cls):
        parameters = inspect.signature(cls.__init__).parameters.values()
        return [(p.name, p.kind) for p in parameters if p.name not in ("args", "kwargs")]

    theirs = torchvision.transforms.v2
    names = {name for name, value in vars(theirs).items() if inspect.isclass(value)}
    assert names - set(vars(v2)) == {"ClampKeyPoints", "SanitizeKeyPoints"}
    for name in names & set(vars(v2)):
        assert arguments(getattr(v2, name)) == arguments(getattr(theirs, name)), name


@lines("""
    T.RandomResizedCrop(40, (0.5, 1), interpolation="nearest-exact"), T.RandomHorizontalFlip()
    T.RandomCrop(40, 3, True), T.CenterCrop(43), T.RandomVerticalFlip(), T.RandomResize(40, 50)
    T.RandomZoomOut(p=1), T.RandomIoUCrop(), T.RandomShortestSize([40, 50], 99, "nearest-exact")
    T.RandomRotation((90, 90), expand=True), T.RandomAffine(0, (0.3, 0.3), (1, 1.5))
    T.ScaleJitter((50, 50), (0.7, 1.2), "nearest-exact")
""")
def test_boxes_stay_around_their_masks(source):
    plait.manual_seed(0)
    transform = run(plait, f"T.Compose([{source}, T.SanitizeBoundingBoxes(4)])")
    masks = plait.zeros(3, 23, 30, dtype=plait.uint8)
    for mask, (left, top, right, bottom) in zip(masks, BOXES, strict=True):
        mask[top:bottom, left:right] = 1
    given, seen = run(plait, "target") | {"masks": tv_tensors.Mask(masks)}, set()
    for _ in range(15):
        picture, target = transform(run(plait, "img"), given)
        assert picture.shape[1:] == target["masks"].shape[1:] == target["boxes"].canvas_size
        assert len(target["labels"]) == len(target["boxes"]) > 0
        around = plait.vision.ops.masks_to_boxes(target["masks"]) + plait.tensor([0, 0, 1, 1])
        plait.testing.assert_close(
            around, target["boxes"].as_subclass(plait.Tensor), atol=2, rtol=0
        )
        seen.add(str(around.tolist()))
    assert len(seen) > 10 and given["boxes"].tolist() == BOXES


def test_a_crop_that_cannot_be_found_is_given_up():
    source = "T.RandomIoUCrop(sampler_options=[0.5], trials=2)(img, boxes(values=[]))"
    assert run(plait, source)[0].shape == (3, 23, 30)


def test_iou_crops_have_torchvisions_spread():
    source = "fw.manual_seed(0); t, b = T.RandomIoUCrop(trials=4), boxes(); "
    source += "[(*y.canvas_size, int(y.any(1).sum())) for _, y in (t(img, b) for _ in range(300))]"
    ours, theirs = (np.array(run(fw, source)) for fw in (plait, torch))
    np.testing.assert_allclose(ours.mean(0), theirs.mean(0), rtol=0.08)


@lines("""
    T.RandomPhotometricDistort(p=0.9)
    T.RandomChannelPermutation()
    T.GaussianNoise()
    T.RandomErasing(1, value="random")
    T.AutoAugment(T.AutoAugmentPolicy.SVHN, fill={"others": 1})
    T.AugMix()
    T.RandAugment()
    T.TrivialAugmentWide()
""")
@pytest.mark.parametrize("kind", ["img", "video", "bytes"])
def test_random_changes_follow_the_seed_and_keep_the_form(source, kind):
    transform, x = run(plait, f"{source}, {kind}")
    transform = pickle.loads(pickle.dumps(transform))
    results = []
    for seed in (0, 0, *range(1, 8)):
        plait.manual_seed(seed)
        y, label = transform(x, 7)
        assert (type(y), y.shape, y.dtype, label) == (type(x), x.shape, x.dtype, 7)
        results.append(y.numpy().tobytes())
    assert results[0] == results[1] and len(set(results)) > 2


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
def test_mixed_labels_tell_the_shares_of_the_images(name):
    plait.manual_seed(0)
    images = plait.eye(3)[:, :, None, None].expand(3, 3, 20, 24)
    transform, shares = getattr(v2, name)(alpha=0.5, num_classes=3), []
    for _ in range(300):
        batch = transform({"labels": plait.arange(3), "images": tv_tensors.Image(images)})
        assert batch["images"].mean((2, 3)).allclose(batch["labels"], atol=1e-5)
        shares.append(batch["labels"][1].tolist())
    assert isinstance(batch["images"], tv_tensors.Image)
    torch.manual_seed(0)
    rival = getattr(torchvision.transforms.v2, name)(alpha=0.5)
    expected = [rival(torch.zeros(3, 1, 20, 24), torch.eye(3))[1][1].tolist() for _ in range(300)]
    for statistic in (np.mean, np.std):
        np.testing.assert_allclose(statistic(shares, 0), statistic(expected, 0), atol=0.06)


def test_a_transform_and_a_kind_of_your_own():
    class Depth(tv_tensors.TVTensor):
        pass

    class Shift(v2.Transform):
        def make_params(self, flat_inputs):
            return {"left": v2.query_size(flat_inputs)[1] // 2}

        def transform(self, inpt, params):
            return self._call_kernel(v2.functional.crop, inpt, 0, params["left"], 23, 30)

    img, boxes = run(plait, "img, boxes()")
    depth = plait.ones(2).as_subclass(Depth)
    assert Shift()(img, boxes, depth)[1][1].tolist() == [1, 1, 14, 8]
    assert v2.RandomHorizontalFlip(1)(img, depth)[1] is depth
    v2.functional.register_kernel("horizontal_flip", Depth)(lambda x: tv_tensors.wrap(-x, like=x))
    assert v2.RandomHorizontalFlip(1)(img, depth)[1].tolist() == [-1, -1]


@error_lines("""
    F.resize(pixels, 3) -> resize: expected one of Tensor, .* but got numpy.ndarray
    F.resize(img, None) -> a size or a max_size
    F.resize(img, 3, "lanczos", antialias=False) -> expected antialias=True
    F.invert(mask) -> invert: expected one of .* but got .*Mask
    F.pad(boxes(), 1, padding_mode="edge") -> 'constant' for boxes
    F.clamp_bounding_boxes(boxes(), "XYXY") -> with a plain tensor, but not with BoundingBoxes
    F.perspective(img, None, None) -> either startpoints and endpoints, or 8 coefficients
    F.permute_channels(img, [0, 1]) -> permute_channels: expected
    tv.BoundingBoxes([[1, 2, 3, 4, 5]], format="XYWHR", canvas_size=(9, 9)) -> XYXY, XYWH or CXCYWH
    tv.BoundingBoxes([1, 2, 3], format="XYXY", canvas_size=(9, 9)) -> shape .N, 4., but got .3.
    tv.Video(floats) -> at least 4 dimensions
    T.RandomCrop(3)(img, F.resize(mask, 9)) -> one size throughout the sample
    T.Normalize([0], [1])(pil) -> Normalize: cannot transform a sample with a Pillow image
    T.RandAugment()(img, mask) -> RandAugment: cannot transform a sample with Mask
    T.AugMix()(img, pil) -> one image or video, but got 2
    T.MixUp()(batch, fw.arange(2)) -> labels .N. with num_classes
    T.CutMix(num_classes=3)(batch, fw.arange(3)) -> a batch of 3 with 4 dimensions
    T.SanitizeBoundingBoxes()(img, {"boxes": boxes()}) -> pass labels_getter=
    T.SanitizeBoundingBoxes()(boxes(), fw.ones(2)) -> a tensor of 3 labels
    T.ToDtype({tv.Image: fw.half})(img, mask) -> a dtype for Mask
    T.Compose([T.ToImage]) -> write ToImage
""")
def test_errors(source, match):
    with pytest.raises((TypeError, ValueError), match=match):
        run(plait, source)


@lines("""
    img + 1, img[0], img.sum(), fw.stack([img, img]), img.clone().add_(1), img.split(2), len(img)
    img.clone(), boxes().to(fw.float64), boxes().detach(), img.requires_grad_(False), floats.to(img)
    tv.Image(pil), tv.Image([[1, 2]], dtype=fw.half), tv.Mask(pil), tv.Video(img[None])
    tv.BoundingBoxes([1, 2, 3, 4], format="xywh", canvas_size=(5, 6))
    tv.wrap(boxes()[:2] + 1, like=boxes("XYWH"), canvas_size=(9, 9)), tv.wrap(grey, like=mask)
""")
def test_tv_tensors(source):
    check(source)


def test_ops_keep_the_class_on_request():
    with tv_tensors.set_return_type("TVTensor"), torchvision.tv_tensors.set_return_type("TVTensor"):
        check("boxes()[1:] + 1, img.unbind(), F.resize(boxes(), 9), F.rotate(boxes(), 20)")
    check("img + 1")


def test_tv_tensors_are_printed_copied_and_differentiated():
    boxes = run(plait, "boxes('XYWH', values=[1, 2, 3, 5])")
    assert repr(boxes) == repr(run(torch, "boxes('XYWH', values=[1, 2, 3, 5])"))
    for twin in (copy.deepcopy(boxes), pickle.loads(pickle.dumps(boxes))):
        assert repr(twin) == repr(boxes) and twin.data_ptr() != boxes.data_ptr()
    pixels = plait.ones(1, 2, 2, requires_grad=True)
    v2.Pad(1)(tv_tensors.Image(pixels)).sum().backward()
    assert pixels.grad.tolist() == [[[1, 1], [1, 1]]]


def with_boxes(picture):
    size = v2.functional.get_size(picture)
    boxes = tv_tensors.BoundingBoxes([0, 1, 2, 3], format="XYWH", canvas_size=size)
    return v2.Compose([v2.ToImage(), v2.Pad(1)])(picture, boxes)


def test_samples_keep_their_kinds_on_the_way_from_a_worker():
    data = datasets.FakeData(2, (3, 4, 5), transform=with_boxes)
    for index, ((picture, boxes), _) in enumerate(DataLoader(data, None, num_workers=1)):
        assert type(picture) is tv_tensors.Image and picture.equal(data[index][0][0])
        assert (boxes.tolist(), boxes.canvas_size) == ([[1, 2, 2, 3]], (6, 7))
    (pictures, _), _ = next(iter(DataLoader(data, 2, num_workers=1)))
    assert type(pictures) is plait.Tensor and pictures.shape == (2, 3, 6, 7)
