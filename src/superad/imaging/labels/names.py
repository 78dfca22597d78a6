"""What the name of a folder, or of a class in a label file, says about its images."""

import os
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

from superad.errors import SettingsError

Role: TypeAlias = Literal["good", "defective", "labels", "skipped", "unclear"]
Split: TypeAlias = Literal["train", "validation", "test", "private"]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_GOOD = _words(
    "good goods ok okay io normal normals pass passed accept accepted nominal healthy flawless "
    "intact conforming defectfree gut gute gutteile fehlerfrei bon bons conforme bueno buenos "
    "良品 正常 合格 合格品 양품 정상"
)
_DEFECTIVE = _words(
    "bad ng nok ko nio def defect defects defective anomaly anomalies anomalous abnormal fail "
    "failed fails failure failures fault faults faulty flawed reject rejects rejected scrap "
    "schlecht schlechte schlechtteile fehler fehlerhaft kaputt defekt ausschuss mauvais défaut "
    "défauts malo malos defecto defectos 不良 不良品 异常 異常 不合格 不合格品 缺陷 불량"
)
# These say both that a part is defective and what its defect is.
_KINDS = _words(
    "scratch scratches scratched crack cracks cracked dent dents dented broken damage damaged bent "
    "missing stain stains stained rust rusty chipped contamination kratzer riss risse"
)
# With other words these may mean something else, as in io_pin and first_pass.
_GOOD_ONLY_ALONE = _words("io pass bon")
_QUALITIES = _GOOD | _DEFECTIVE | _KINDS
_LABELS = _words(
    "masks gt gts groundtruth groundtruths truth annotation annotations ann anns seg segmentation "
    "segmentations masken mask label labels"
)
_NEGATIONS = ("not", "non", "no", "un", "without", "nicht", "ohne", "kein", "sans", "sin")
# People use "positive" for a good part as often as for a defect that was found.
_UNCLEAR = _words(
    "positive positives negative negatives pos neg maybe almost borderline false unsure unknown "
    "unsorted unlabeled unlabelled unchecked misc mixed todo review"
)
_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "tests", "testing", "eval", "evaluation"), "test"),
    "private": "private",
}
_FILLERS = _words(
    "image images img imgs jpeg jpg png tif tiff bmp picture pictures pics photo photos bilder rgb "
    "data dataset dir folder files set samples part parts teile public v ground class object obj "
    "instance instances default map maps binary pixel xml xmls json jsons txt yolo voc coco labelme"
)
_KNOWN = _QUALITIES.union(_LABELS, _SPLITS, _FILLERS)


def fold(name: str) -> str:
    """The same for names that differ only in case, or in how macOS and Windows store accents."""
    return unicodedata.normalize("NFKC", name).casefold()


def _last_part(name: str) -> str:
    return fold(re.split(r"[/\\]", name.rstrip("/\\"))[-1])


@dataclass(frozen=True, kw_only=True)
class FolderNames:
    """Which folder is which, where the usual names do not tell."""

    good_folder: tuple[str, ...] = ()
    """The name of a folder of good parts. May be repeated."""
    bad_folder: tuple[str, ...] = ()
    """The name of a folder of defective parts. May be repeated."""
    mask_folder: tuple[str, ...] = ()
    """The name of a folder of masks or label files. May be repeated."""
    skip_folder: tuple[str, ...] = ()
    """The name of a folder to leave out. May be repeated."""

    def __post_init__(self) -> None:
        for flag, group in vars(self).items():
            several = [group] if isinstance(group, str | os.PathLike) else group
            object.__setattr__(self, flag, tuple(map(os.fspath, several)))
        names = [name for group in vars(self).values() for name in set(map(_last_part, group))]
        if twice := [name for name in names if names.count(name) > 1]:
            raise SettingsError(f"The folder {twice[0]} was given two roles. Give it one.")

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> "FolderNames":
        """Remove its fields from these keyword arguments."""
        return cls(**{name: options.pop(name) for name in vars(USUAL_NAMES) if name in options})

    def given(self) -> dict[str, Role]:
        roles: tuple[Role, ...] = ("good", "defective", "labels", "skipped")
        groups = zip(roles, vars(self).values(), strict=True)
        return {_last_part(name): role for role, names in groups for name in names}


USUAL_NAMES = FolderNames()
FLAGS = "--good-folder, --bad-folder, --mask-folder or --skip-folder"


class Meaning(NamedTuple):
    role: Role | None
    split: Split | None
    subject: str
    """What else the name says, such as a kind of defect or a product. Empty if nothing."""
    also: Role | None = None
    """Whose labels a folder such as bad_masks holds."""


@lru_cache(maxsize=4096)
def meaning_of(name: str, names: FolderNames = USUAL_NAMES) -> Meaning:
    words = _split_into_words(name)
    splits = [_SPLITS[word] for word in words if word in _SPLITS]
    split = "private" if "private" in splits else splits[0] if len(set(splits)) == 1 else None
    quality, rest = _quality([word for word in words if word not in _SPLITS])
    rest = [word for word in rest if word not in _FILLERS]
    subject = [word for word in rest if word not in _LABELS and not word.isdigit()]
    if role := names.given().get(fold(name)):
        kept = "" if role == "labels" else " ".join(rest)
        return Meaning(role, split, kept if subject or rest == words else "")
    if _LABELS.intersection(rest):
        return Meaning("labels", split, " ".join(subject), quality)
    is_doubtful = quality == "good" and subject and _GOOD_ONLY_ALONE.intersection(words)
    if is_doubtful or (_UNCLEAR.intersection(rest) and split != "private"):
        return Meaning("unclear", split, " ".join(rest))
    # A number alone tells folders apart, but the 0 of 0_normal or of images0 says nothing.
    return Meaning(quality, split, " ".join(rest) if subject or rest == words else "")


def is_only_a_role(name: str) -> bool:
    """Whether a name, such as bad or NOK, says that a part is defective but not how."""
    return not meaning_of(name).subject


def _split_into_words(name: str) -> list[str]:
    name = re.sub(r"(?<=\b\w)\.(?=\w\b)", "", unicodedata.normalize("NFKC", name))  # As in n.i.O.
    words = []
    for word in re.findall(r"\d+|[^\W\d_]+", name):
        is_known = fold(word) in _KNOWN
        parts = [word] if is_known else re.split(r"(?<=[a-z])(?=[A-Z])|(?=[A-Z][a-z])", word)
        words += [each for part in parts if part for each in _unglued(fold(part))]
    return words


def _unglued(word: str) -> list[str]:
    """Two known words that are written as one, such as badparts."""
    pairs = ([word[:at], word[at:]] for at in range(2, len(word) - 2) if word not in _KNOWN)
    return next(filter(_KNOWN.issuperset, pairs), [word])


def _quality(words: list[str]) -> tuple[Role | None, list[str]]:
    """Good, defective, both or neither, and the words that had no part in that."""
    is_negated = "free" in words[1:] or bool(set(words[:-1]) & set(_NEGATIONS))
    votes, rest = set(), []
    for word in words:
        stems = [(word, is_negated)]
        stems += [(word.removeprefix(prefix), True) for prefix in _NEGATIONS]
        known = [(stem in _GOOD) != negated for stem, negated in stems if stem in _QUALITIES]
        votes.update(known[:1])
        if not known or word in _KINDS:
            rest.append(word)
    if len(votes) != 1:
        return "unclear" if votes else None, rest
    return "good" if votes.pop() else "defective", [
        word for word in rest if word not in (*_NEGATIONS, "free")
    ]
