"""Compare recipes on every category of a data set, with the standard error of their difference.

    python benchmarks/recipes.py DATA WORK default "whitening=null" "terms.1=drop seed=5"

Each recipe is the default one with some changes, and is compared with the first. A change is:

    sampling.entries=4500      a number or a step of the recipe, as JSON
    terms.2=drop               one of the terms left out
    backbone=small-registers   a setting of fit
    precision=float32          an option of the engine
    good=10                    only this many good images
    defective=0.07             this share of the good images is defective

The defective ones come from the test images, and every recipe of the run is then tested without
them. WORK keeps the network's features and each fit's figures, so only what is new is computed.
"""

import argparse
import dataclasses
import json
import random
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import msgspec

import superad
from superad.detector import Detector
from superad.errors import ImageError
from superad.evaluation.benchmarks.changes import CHANGES
from superad.evaluation.benchmarks.remembering import RememberingEngine
from superad.evaluation.datasets import read_categories
from superad.evaluation.evaluate import Outcome, Tally
from superad.evaluation.tables import Table, mean
from superad.learning.good_images import survey
from superad.learning.pacing import fit_in_time
from superad.model.presets import DEFAULT, PRESETS
from superad.model.recipe import Recipe
from superad.settings import Runtime, Settings, split_options
from superad.support.atomic import write_file
from superad.support.fingerprint import fingerprint
from superad.support.prefetch import ahead

OPTIONS = {field.name for kind in (Settings, Runtime) for field in dataclasses.fields(kind)}
FIGURES = {
    "image_auroc": "Image AUROC",
    "mean_recall": "Recall at 1-10%",
    "recall": "Recall",
    "false_reject_rate": "False rejects",
    "seg_f1": "SegF1",
    "au_pro_005": "AU-PRO",
}


def parse(text):
    """A recipe's changes by name. A value that is not JSON is text."""
    changes = {}
    for change in text.split() if text != "default" else ():
        name, _, value = change.partition("=")
        try:
            changes[name] = json.loads(value)
        except ValueError:
            changes[name] = value
    return changes


def changed_recipe(changes):
    recipe = json.loads(msgspec.json.encode(DEFAULT))
    for name, value in changes.items():
        if name in OPTIONS or name in ("good", "defective"):
            continue
        *steps, last = (int(each) if each.isdigit() else each for each in name.split("."))
        parent = recipe
        for step in steps:
            parent = parent[step]
        parent[last] = value
    recipe["terms"] = [term for term in recipe["terms"] if term != "drop"]
    return msgspec.convert(recipe, Recipe)


def split(category, changes, most_defective, seed):
    """The images to fit on, and the samples to test."""
    chance = random.Random(f"{category.name} {seed}")
    defects = [sample for sample in category.samples if sample.defect]
    chance.shuffle(defects)
    good = category.train
    if count := changes.get("good"):
        good = sorted(chance.sample(good, min(count, len(good))))

    def defects_among(images, share):
        return defects[: round(share * len(images) / (1 - share))]

    hidden = [sample.image for sample in defects_among(good, changes.get("defective", 0))]
    untested = {sample.image for sample in defects_among(category.train, most_defective)}
    return [*good, *hidden], [x for x in category.samples if x.image not in untested]


def fit(images, changes, seed, arguments):
    PRESETS["default"] = changed_recipe(changes)
    options = {"device": arguments.device, "threads": 1 if arguments.jobs > 1 else None}
    options |= {name: value for name, value in changes.items() if name in OPTIONS}
    settings, runtime = split_options(options | {"seed": seed + changes.get("seed", 0)})
    named = {str(path): path for path in images}  # As files, those in a bad/ folder are refused.
    good = survey(named, settings, None, runtime.max_pixels, None)
    remembering = partial(RememberingEngine, folder=arguments.work / "features")
    return Detector(*fit_in_time(good, None, settings, runtime, None, remembering), runtime)


def figures_of(detector, samples, change=None):
    """The figures from 0 to 1. An image that is refused counts as rejected."""

    def inspect(sample):
        try:
            image = detector.read(sample.image)
        except ImageError:
            return None
        if change:
            image = CHANGES[change](image, f"{sample.image.parent.name}/{sample.image.name}")
        return detector.predict(image)

    tally, has_masks = Tally(), any(each.defect and each.is_outlined for each in samples)
    for sample, found in zip(samples, ahead(inspect, samples, 2), strict=True):
        verdict, score = (found.verdict, found.score) if found is not None else ("fail", 1e9)
        tally.outcomes.append(Outcome(str(sample.image), sample.defect, verdict, None, score))
        if found is not None and has_masks and (sample.is_outlined or not sample.defect):
            tally.pixels.add(found.anomaly_map, found.mask, sample.truth(found.mask.shape))
    figures = tally.figures()
    figures |= {name: figures[name]["value"] for name in ("recall", "false_reject_rate")}
    return {name: figures[name] for name in FIGURES}


def run(arguments, source, text, category, seed):
    """One fit's figures, from the work folder if the same code has found them before."""
    changes = parse(text)
    most_defective = max(parse(each).get("defective", 0) for each in arguments.recipes)
    images, samples = split(category, changes, most_defective, seed)
    inputs = [str(each) for each in (*images, *(sample.image for sample in samples))]
    key = fingerprint(source, changes, inputs, seed, arguments.device, arguments.change)
    if not (path := arguments.work / "figures" / f"{key}.json").exists():
        detector = fit(images, changes, seed, arguments)
        figures = figures_of(detector, samples)
        good = [sample for sample in samples if not sample.defect]
        for change in arguments.change:
            figures[change] = figures_of(detector, good, change)["false_reject_rate"]
        write_file(path, json.dumps(figures))
    return json.loads(path.read_bytes())


def cell(value, reference=None):
    if value is None:
        return "n/a"
    if reference is None:
        return f"{100 * value:.1f}"
    return f"{100 * value:.1f} ({100 * (value - reference):+.1f})"


def table(title, names, own, first, good_counts):
    """`own` and `first` hold each category's figures. The first recipe's has no differences."""
    rows = [
        [category, *(cell(figures[name], first.get(category, {}).get(name)) for name in names)]
        for category, figures in own.items()
    ]
    rows.append(["Mean", *(cell(mean([each[name] for each in own.values()])) for name in names)])
    if first:
        rows.append(["Gain", *(paired_gain(name, own, first) for name in names)])
    rejected = sum(own[name]["false_reject_rate"] * count for name, count in good_counts.items())
    note = f"Of all good parts together, {rejected / sum(good_counts.values()):.1%} were rejected."
    header = ["Category", *(FIGURES.get(name, f"Rejected when {name}") for name in names)]
    return Table(title, header, rows, note)


def paired_gain(name, own, first):
    """The mean of the categories' differences, and its standard error."""
    pairs = [(own[category][name], first[category][name]) for category in own]
    gains = [100 * (one - other) for one, other in pairs if None not in (one, other)]
    if len(gains) < 2:
        return "n/a"
    return f"{statistics.mean(gains):+.2f} ± {statistics.stdev(gains) / len(gains) ** 0.5:.2f}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("recipes", nargs="+")
    parser.add_argument("--category", action="append")
    parser.add_argument("--change", action="append", choices=CHANGES, default=[])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1, help="fits that run side by side")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    for text in arguments.recipes:
        changed_recipe(parse(text))  # A misspelt name stops the run before the long work.
    categories = read_categories(arguments.data, arguments.category)
    good_counts = {each.name: sum(not x.defect for x in each.samples) for each in categories}
    files = sorted(Path(superad.__file__).parent.rglob("*.py"))
    source = fingerprint([path.read_text("utf-8") for path in (*files, Path(__file__))])
    (arguments.work / "figures").mkdir(parents=True, exist_ok=True)
    names, first = [*FIGURES, *arguments.change], {}
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        start = partial(pool.submit, run, arguments, source)
        runs = {
            (text, each.name): [start(text, each, seed) for seed in range(arguments.seeds)]
            for text in arguments.recipes
            for each in categories
        }
        for text in arguments.recipes:
            own = {}
            for category in good_counts:
                by_seed = [future.result() for future in runs[text, category]]
                own[category] = {name: mean([each[name] for each in by_seed]) for name in names}
            print(table(text, names, own, first, good_counts).markdown(), flush=True)
            first = first or own


if __name__ == "__main__":
    main()
