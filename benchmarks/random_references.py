"""The paper recipe with 16 references drawn at random, to set beside its coreset.

Usage: python benchmarks/random_references.py CATEGORY_DIR SHORT_SIDE

Only those 16 images set the threshold, so compare the figures that need none.
"""

import random
import sys
from pathlib import Path

from common import show

from superad import Detector
from superad.evaluation.datasets import read_category
from superad.evaluation.evaluate import evaluate

category = read_category(Path(sys.argv[1]))
drawn = random.Random(0).sample(category.train, min(16, len(category.train)))
detector = Detector.fit(drawn, recipe="paper", backbone="small", short_side=int(sys.argv[2]))
show("Random references", {category.name: evaluate(detector, category.samples).overall})
