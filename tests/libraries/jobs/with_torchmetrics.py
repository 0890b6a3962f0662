"""Twenty metrics for classes, regression, images, ranking, clusters and boxes.

Timed: accuracy, F1 and AUROC over 10 batches of 4,096 samples in 10 classes.
"""

import torch
import torchmetrics as tm
import torchmetrics.clustering
import torchmetrics.detection

import kit

CLASSES = {"task": "multiclass", "num_classes": 10}


def computed(metric, *columns):
    for half in range(2):
        metric.update(*(column.chunk(2)[half] for column in columns))
    return kit.digest(metric.compute())


def check():
    scores, labels = kit.normal(200, 10).softmax(1), kit.integers(10, 200)
    x, y = kit.normal(200), kit.normal(200) + kit.normal(200, seed=1)
    images = [kit.normal(2, 3, 32, 32, seed=seed).sigmoid() for seed in range(2)]
    results = {}
    for name in [
        "Accuracy",
        "F1Score",
        "AUROC",
        "AveragePrecision",
        "ConfusionMatrix",
        "CohenKappa",
        "MatthewsCorrCoef",
        "CalibrationError",
        "JaccardIndex",
    ]:
        results[name] = computed(getattr(tm, name)(**CLASSES), scores, labels)
    for name in [
        "MeanSquaredError",
        "R2Score",
        "PearsonCorrCoef",
        "SpearmanCorrCoef",
        "KendallRankCorrCoef",
    ]:
        results[name] = computed(getattr(tm, name)(), x, y)
    for name in ("StructuralSimilarityIndexMeasure", "PeakSignalNoiseRatio"):
        results[name] = computed(getattr(tm.image, name)(data_range=1.0), *images)
    results["ranking"] = computed(tm.retrieval.RetrievalNormalizedDCG(), x, y > 0, labels)
    results["clusters"] = computed(tm.clustering.AdjustedRandScore(), scores.argmax(1), labels)
    results["perplexity"] = computed(
        tm.text.Perplexity(), scores.view(4, 50, 10), labels.view(4, 50)
    )
    boxes = [torch.cat([x, x + 3], 1) for x in (kit.normal(5, 2), kit.normal(5, 2, seed=1))]
    found, true = ([{"boxes": each, "labels": labels[:5]}] for each in boxes)
    results["boxes"] = tm.detection.IntersectionOverUnion()(found, true)["iou"].item()
    return results


def timed():
    metrics = tm.MetricCollection([kind(**CLASSES) for kind in (tm.Accuracy, tm.F1Score, tm.AUROC)])
    scores, labels = kit.normal(4096, 10), kit.integers(10, 4096)

    def work():
        metrics.reset()
        for _ in range(10):
            metrics.update(scores, labels)
        return metrics.compute()

    return work


if __name__ == "__main__":
    kit.main(check, timed)
