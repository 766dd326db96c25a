"""Places: the pair of columns that put each row on the Earth, and the rows that share a point."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from splitcli.columns.keys import name_words
from splitcli.columns.profile import Profile
from splitcli.survey.agreement import Target, agreement, pairs_with_same_code

_KM_A_DEGREE = 111
_LATITUDE = {"lat", "latitude", "lati", "breitengrad", "latitud"}
_LONGITUDE = {"lon", "long", "lng", "longitude", "longi", "laengengrad", "longitud"}


class Places(NamedTuple):
    latitude: str
    longitude: str
    repeated: int  # the places that several sample rows share
    share: float  # of the sample's rows, at those places
    score: float  # the agreement of the target between rows of one place; 0 with no target
    extent_km: float  # of the middle 90% of the rows, from south to north


def shared_places(latitude: Profile, longitude: Profile, targets: Sequence[Target]) -> Places:
    """Count the places that rows of a sample share, and how alike their targets are."""
    codes = latitude.codes.astype(np.int64) << 32 | longitude.codes
    is_known = ~(latitude.missing | longitude.missing)
    sizes = np.unique(codes[is_known], return_counts=True)[1]
    shared = sizes[sizes > 1]
    scores = [agreement(one, *pairs_with_same_code(codes, is_known & one.known)) for one in targets]
    share = float(shared.sum() / len(codes))
    assert latitude.numbers is not None
    degrees = latitude.numbers[np.abs(latitude.numbers) <= 90]
    extent = float(np.ptp(np.quantile(degrees, [0.05, 0.95]))) if len(degrees) else 0.0
    score = max(scores, default=0.0)
    return Places(latitude.name, longitude.name, len(shared), share, score, extent * _KM_A_DEGREE)


def find_coordinates(profiles: Mapping[str, Profile]) -> tuple[str, str] | None:
    """The names of the first latitude column and its longitude column, or None.

    The two hold degrees, and are named alike but for one word, as `pickup_lat` and `pickup_lon`.
    """
    latitudes = _by_rest_of_name(profiles, _LATITUDE, least=-90, most=90)
    longitudes = _by_rest_of_name(profiles, _LONGITUDE, least=-180, most=360)
    for rest, latitude in latitudes.items():
        if rest in longitudes:
            return latitude, longitudes[rest]
    return None


def _by_rest_of_name(
    profiles: Mapping[str, Profile], spellings: set[str], least: float, most: float
) -> dict[tuple[str, ...], str]:
    """The columns that have one of these words in their name, by their other words."""
    found: dict[tuple[str, ...], str] = {}
    for name, column in profiles.items():
        words = name_words(name)
        rest = tuple(word for word in words if word not in spellings)
        if len(rest) == len(words) - 1 and _holds_degrees(column, least, most):
            found.setdefault(rest, name)
    return found


def _holds_degrees(column: Profile, least: float, most: float) -> bool:
    """Whether nearly all its numbers are in range. A few may be codes for unknown, such as -999."""
    if column.numbers is None:
        return False
    numbers = column.numbers[~np.isnan(column.numbers)]
    if not len(numbers):
        return False
    return bool(np.mean((least <= numbers) & (numbers <= most)) >= 0.95)
