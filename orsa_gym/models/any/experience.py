"""How misleading a scene has been so far. Where many things only looked like objects, one glimpse says less."""

from typing import NamedTuple

import torch
from torch import Tensor

EXPERIENCE_FEATURES = 3

_KEPT = 0.99  # of each sum, from one view to the next
_CONFIRMED_AT = 4  # sightings


class Experience(NamedTuple):
    """Fading sums (B,)."""

    views: Tensor
    doubt: Tensor  # of the views' slots: 1 for one that is as likely an object as not
    refuted: Tensor  # slots that were present, and then were not
    confirmed: Tensor  # slots that were seen again and again

    def with_view(self, objectness: Tensor) -> "Experience":
        """`objectness` (B, M) holds logits."""
        doubt = (4 * objectness.sigmoid() * (-objectness).sigmoid()).sum(1)
        views, doubts, refuted, confirmed = (_KEPT * part for part in self)
        return Experience(views + 1, doubts + doubt, refuted, confirmed)

    def with_outcomes(self, dropped: Tensor, sightings: Tensor) -> "Experience":
        """For the slots (B, K) that stopped being present, and the sightings of those that the view showed."""
        confirmed = (sightings == _CONFIRMED_AT).sum(1)
        return self._replace(refuted=self.refuted + dropped.sum(1), confirmed=self.confirmed + confirmed)

    def features(self, count: int) -> Tensor:
        """(B, count, EXPERIENCE_FEATURES), the same for each slot."""
        share = self.refuted / (self.refuted + self.confirmed + 1)
        features = [2 * (self.doubt / self.views).log1p(), 3 * share, self.refuted.clamp(max=20).log1p()]
        return torch.stack(features, 1)[:, None].expand(-1, count, -1)
