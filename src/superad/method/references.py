"""The paper's choice of reference images, and their rotated copies."""

import cv2
import numpy as np

from superad.support.arrays import Floats, Pixels

ROTATIONS = tuple(range(0, 360, 45))


def choose_references(class_tokens: Floats, count: int) -> list[int]:
    """Greedy k-centre selection among (images, width) tokens, in the order chosen."""
    if len(class_tokens) <= count:
        return list(range(len(class_tokens)))
    tokens = class_tokens.astype(np.float64)
    # The row of the distance matrix with the largest norm is that of the point farthest from the
    # mean, so the matrix itself is never needed.
    chosen = [int(np.linalg.norm(tokens - tokens.mean(axis=0), axis=1).argmax())]
    nearest = np.full(len(tokens), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, np.linalg.norm(tokens - tokens[chosen[-1]], axis=1))
        nearest[chosen] = -1
        chosen.append(int(nearest.argmax()))
    return chosen


def rotated(image: Pixels, degrees: int) -> Pixels:
    """Turn an image anticlockwise about its centre, keeping its size, with reflected borders."""
    if not degrees:
        return image
    height, width = image.shape[:2]
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    turned = cv2.warpAffine(image, turn, (width, height), borderMode=cv2.BORDER_REFLECT_101)
    return np.asarray(turned, np.uint8)
