"""Places: rows that have the same coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from splitcli.columns.profile import Profile
from splitcli.survey.agreement import Target, agreement, pairs_with_same_code

_KM_A_DEGREE = 111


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
