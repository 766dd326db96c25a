"""Coordinates: a pair of columns that place each row on the Earth."""

from collections.abc import Mapping

import numpy as np

from splitcli.columns.keys import name_words
from splitcli.columns.profile import Profile

_LATITUDE = {"lat", "latitude", "lati", "breitengrad", "latitud"}
_LONGITUDE = {"lon", "long", "lng", "longitude", "longi", "laengengrad", "longitud"}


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
