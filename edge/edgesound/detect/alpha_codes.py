"""The four-letter codes of North American birds, derived from English names by their rule."""

import logging
import re
from functools import cached_property

import numpy as np

from edgesound.models.base import Classifier, SupportsCommonNames, SupportsRangeFilter
from edgesound.models.range_filter import YEAR_ROUND

log = logging.getLogger(__name__)

_CODE = re.compile(r"[A-Z]{4}")
# Codes are unique only within their region. These positions sample the United States and Canada.
_REGION_POSITIONS = (
    (61.2, -149.9), (58.8, -94.2), (47.6, -122.3), (47.0, -101.0), (44.5, -68.5), (40.0, -105.3),
    (39.0, -75.0), (36.6, -121.9), (35.0, -90.0), (31.7, -110.9), (26.2, -98.0), (26.0, -80.5),
)  # fmt: skip
_REGION_THRESHOLD = 0.01
# Common birds for which the rule gives another code, or one that two names share.
_IRREGULAR_CODES = {
    "BADO": "Barred Owl", "BANO": "Barn Owl", "BANS": "Bank Swallow", "BARS": "Barn Swallow",
    "BLBW": "Blackburnian Warbler", "BLPW": "Blackpoll Warbler", "CACG": "Cackling Goose",
    "BTNW": "Black-throated Green Warbler", "BTYW": "Black-throated Gray Warbler",
    "CACW": "Cactus Wren", "CANG": "Canada Goose", "CANT": "Canyon Towhee", "CANW": "Canyon Wren",
    "CALT": "California Towhee", "CARW": "Carolina Wren", "CEDW": "Cedar Waxwing",
    "CERW": "Cerulean Warbler", "CONW": "Connecticut Warbler", "HERG": "Herring Gull",
    "LAZB": "Lazuli Bunting", "LARB": "Lark Bunting", "NSHO": "Northern Shoveler",
    "NSHR": "Northern Shrike", "PRAW": "Prairie Warbler", "PROW": "Prothonotary Warbler",
    "RNEP": "Ring-necked Pheasant", "SAVS": "Savannah Sparrow", "TRES": "Tree Swallow",
    "TRUS": "Trumpeter Swan", "BUSH": "Bushtit", "COPO": "Common Poorwill", "GRHE": "Green Heron",
    "HOGR": "Horned Grebe", "MAWA": "Magnolia Warbler", "MGWA": "MacGillivray's Warbler",
    "NOPO": "Northern Pygmy-Owl", "OCWA": "Orange-crowned Warbler", "OROR": "Orchard Oriole",
    "STFL": "Scissor-tailed Flycatcher", "WIWA": "Wilson's Warbler",
}  # fmt: skip


def derive_code(english_name: str) -> str:
    """American Robin is AMRO, Red-eyed Vireo REVI, and Eastern Screech-Owl EASO."""
    name = english_name.upper().replace("'", "")
    words = re.findall(r"\w+", name)
    if len(words) == 3:
        lengths = [2, 1, 1] if re.fullmatch(r"\w+ \w+-\w+", name) else [1, 1, 2]
    else:
        lengths = {1: [4], 2: [2, 2]}.get(len(words), [1, 1, 1, 1])
    return "".join(word[:length] for word, length in zip(words, lengths, strict=False))


class AlphaCodeTable:
    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._resolved: dict[str, str | None] = {}

    @cached_property
    def _species_by_code(self) -> dict[str, list[tuple[str, str]]]:
        """Each code's labels, with their English names."""
        classifier = self._classifier
        if not isinstance(classifier, SupportsCommonNames):
            return {}
        is_regional = np.full(
            len(classifier.labels), not isinstance(classifier, SupportsRangeFilter)
        )
        if isinstance(classifier, SupportsRangeFilter):
            for position in _REGION_POSITIONS:
                masks = classifier.compute_weekly_masks(*position, _REGION_THRESHOLD)
                is_regional |= masks[YEAR_ROUND]
        table: dict[str, list[tuple[str, str]]] = {}
        species = list(zip(classifier.labels, classifier.get_common_names(), strict=True))
        for (label, name), is_included in zip(species, is_regional, strict=True):
            if is_included and label not in classifier.non_species_labels:
                table.setdefault(derive_code(name), []).append((label, name))
        labels = {name: label for label, name in species}
        irregular = _IRREGULAR_CODES.items()
        return table | {code: [(labels[name], name)] for code, name in irregular if name in labels}

    def resolve_code(self, code: str) -> str | None:
        """Return the one label that `code` stands for. The first call logs how it was read."""
        if not _CODE.fullmatch(code):
            return None
        if code not in self._resolved:
            species = self._species_by_code.get(code, [])
            names = " or ".join(name for _, name in species)
            self._resolved[code] = species[0][0] if len(species) == 1 else None
            if len(species) > 1:
                log.warning("The code %s could be %s. Write the name in full.", code, names)
            elif species:
                log.info("The code %s was read as %s.", code, names)
        return self._resolved[code]
