"""The rule that accepts or refuses a method's best person. See docs/recognition.md."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from workbench.recognition.open_set.similarity import REFERENCE_FALSE_ACCEPT, SimilarityModel
from workbench.utils import progress
from workbench.utils.arrays import Array

# A person's score is a soft maximum over their images, at this temperature in deviations.
TEMPERATURE = 0.5
_SUGGESTION_DEVIATIONS = 1.25
_BLOCK_ROWS = 512


@dataclass(frozen=True, eq=False)
class OpenSetVerifier:
    """Scores faces against the enrolled images of each person.

    A person's score is T log mean(exp(s / T)) over the scores s of their images. That mean has the
    same expectation for a stranger however many images there are, so one threshold serves every
    person; and one unlike image, such as a profile, hardly lowers it.

    Attributes
    ----------
    similarity : SimilarityModel
    vectors : ndarray of shape (n_images, size)
        From `similarity.embed_faces`.
    labels, groups : ndarray of shape (n_images,)
        Each image's person, counted from 0. Copies and bursts share a group, and count once.
    false_accept : float
        The fraction of strangers' images that may pass for any enrolled person.
    """

    similarity: SimilarityModel
    vectors: Array
    labels: Array
    groups: Array
    false_accept: float = REFERENCE_FALSE_ACCEPT
    _offsets: Array = field(init=False)
    # The images sorted by person, where each person starts, and each sorted image's weight.
    _order: Array = field(init=False)
    _starts: Array = field(init=False)
    _weights: Array = field(init=False)

    def __post_init__(self) -> None:
        order = np.argsort(self.labels, kind="stable")
        keys = self.labels[order] * (self.groups.max() + 1) + self.groups[order]
        _, indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
        vars(self).update(
            _order=order,
            _starts=np.unique(self.labels[order], return_index=True)[1],
            _weights=1 / counts[indices],
            _offsets=self.similarity.background.compute_offsets(self.vectors),
        )

    @property
    def uses_embedding(self) -> bool:
        return self.similarity.uses_embedding

    @property
    def threshold(self) -> float:
        """The score that a face must exceed to be named."""
        return self.similarity.compute_threshold(self.false_accept, len(self._starts))

    @property
    def suggestion_threshold(self) -> float:
        """The score above which an unnamed face's best person is suggested."""
        return self.threshold - _SUGGESTION_DEVIATIONS * self.similarity.deviation

    def score_vectors(self, vectors: Array, held_out_groups: Array | None = None) -> Array:
        """Return scores of shape (n_vectors, n_people).

        Row i ignores the images of `held_out_groups[i]`; a person with no other image scores NaN.
        """
        offsets = self.similarity.background.compute_offsets(vectors)
        scores = (vectors @ self.vectors.T - offsets[:, None] - self._offsets)[:, self._order]
        weights = self._weights[None]
        if held_out_groups is not None:
            weights = weights * (held_out_groups[:, None] != self.groups[self._order])
        temperature = TEMPERATURE * self.similarity.deviation
        terms = weights * np.exp(scores / temperature, dtype=float)
        sums, totals = (np.add.reduceat(each, self._starts, axis=1) for each in (terms, weights))
        with np.errstate(invalid="ignore"):
            return temperature * np.log(sums / totals)

    def score_enrolled_images(self, rows: Array) -> tuple[Array, Array, Array]:
        """Score the enrolled `rows` as probes, each without its copies and its burst.

        Returns
        -------
        own_scores : ndarray
            Against the row's own person; NaN if they have no other image.
        other_people, other_scores : ndarray
            The closest other person and that score; -inf if there is none.
        """
        blocks = zip(*self._score_blocks(rows), strict=True)
        own_scores, other_people, other_scores = map(np.concatenate, blocks)
        return own_scores, other_people, other_scores

    def _score_blocks(self, rows: Array) -> Iterator[tuple[Array, Array, Array]]:
        for start in range(0, len(rows), _BLOCK_ROWS):
            progress.report_progress("Comparing the faces", start, len(rows))
            block = rows[start : start + _BLOCK_ROWS]
            scores = self.score_vectors(self.vectors[block], self.groups[block])
            own_cells = np.arange(len(block)), self.labels[block]
            own_scores = scores[own_cells]
            scores[own_cells] = np.nan
            scores[np.isnan(scores)] = -np.inf
            yield own_scores, scores.argmax(axis=1), scores.max(axis=1)
