"""Let the network see a close-up's background in fewer tokens.

Up to four neighbouring patches of background become one token, the mean of their embeddings. They
are still inspected, and all get that token's features.
"""

from typing import NamedTuple

import numpy as np

from superad.support.arrays import Ints, Mask

_BLOCKS = ((2, 2), (2, 1), (1, 2), (1, 1))


class Merging(NamedTuple):
    groups: Ints
    """(tokens, 4): the patches of each token. A smaller group repeats its patches."""
    tokens: Ints
    """Each patch's token."""


def merge_background(background: Mask) -> Merging:
    """Row by row, each patch takes the largest block of background that is still free."""
    patches = np.arange(background.size).reshape(background.shape)
    tokens, groups = np.full(background.shape, -1), list[Ints]()
    for row, column in np.ndindex(background.shape):
        for down, across in _BLOCKS if tokens[row, column] < 0 else ():
            block = np.s_[row : row + down, column : column + across]
            if down * across in (1, (background[block] & (tokens[block] < 0)).sum()):
                tokens[block] = len(groups)
                groups.append(np.resize(patches[block], 4))
                break
    return Merging(np.stack(groups), tokens.ravel())
