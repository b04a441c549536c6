"""The 14 distances, as defined in Cha's survey (2007). p is the query and q a stored vector."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator

from orec_sim.contracts import Array, Kind
from orec_sim.errors import UndefinedPair
from orec_sim.features.pairwise import Term, compute_pairwise_sums
from orec_sim.utils.names import fold_name, match_name

# Added to every bin by both KLs, Pearson and Neyman, which divide by a bin or take its logarithm.
SMOOTHING = np.float32(1e-3)
_EPSILON = np.float32(1e-30)

_ALL_KINDS: tuple[Kind, ...] = ("histogram", "magnitudes", "signed")
_NON_NEGATIVE_KINDS: tuple[Kind, ...] = ("histogram", "magnitudes")


class PreparedVectors(NamedTuple):
    """Vectors with their per-vector terms precomputed for one distance."""

    rows: Array  # (n, d) float32 transformed vectors
    totals: Array  # (n,) float32 sums or norms


def _prepare_sums(x: Array) -> PreparedVectors:
    return PreparedVectors(rows=x, totals=x.sum(axis=1))


@dataclass(frozen=True)
class Distance:
    """A distance of the form finalize(Σ term(query row, stored row), both totals, dimension)."""

    name: str
    formula: str
    term: Term
    kinds: tuple[Kind, ...] = _NON_NEGATIVE_KINDS  # the feature kinds for which it is defined
    finalize: Callable[[Array, Array, Array, int], Array] = lambda sums, *_: sums
    prepare_queries: Callable[[Array], PreparedVectors] = _prepare_sums
    prepare_stored: Callable[[Array], PreparedVectors] = _prepare_sums

    def __call__(self, queries: Array, stored: Array) -> Array:
        """Return the (m, n) float32 distances between (m, d) queries and (n, d) stored vectors."""
        p = np.require(np.atleast_2d(queries), np.float32, ["C", "W"])
        q = np.require(np.atleast_2d(stored), np.float32, ["C", "W"])
        if "signed" not in self.kinds and min(p.min(), q.min()) < 0:
            self.validate_kind("signed", "a vector with negative values")
        return self.compare_prepared(self.prepare_queries(p), self.prepare_stored(q))

    def compare_prepared(self, queries: PreparedVectors, stored: PreparedVectors) -> Array:
        """Return the (m, n) distances between m prepared queries and n prepared stored vectors."""
        dimension = stored.rows.shape[1]
        if queries.rows.shape[1] != dimension:
            raise ValueError(
                f"the vectors to compare differ in length: `queries` rows have "
                f"{queries.rows.shape[1]} values, and `stored` rows have {dimension}"
            )
        sums = compute_pairwise_sums(self.term, queries.rows, stored.rows)
        return self.finalize(sums, queries.totals[:, None], stored.totals, dimension)

    def validate_kind(self, kind: Kind, feature_name: str) -> None:
        """Raise `UndefinedPair` unless this distance is defined for features of `kind`."""
        if kind not in self.kinds:
            names = ", ".join(d.name for d in DISTANCES.values() if kind in d.kinds) or "none"
            raise UndefinedPair(
                f"the {self.name} distance is undefined for {feature_name} ({kind}). "
                f"Defined: {names}."
            )


def _prepare_unit_vectors(x: Array) -> PreparedVectors:
    norms = np.sqrt(np.einsum("ij,ij->i", x, x))
    return PreparedVectors(rows=x / np.maximum(norms, _EPSILON)[:, None], totals=norms)


def _prepare_squared_norms(x: Array) -> PreparedVectors:
    return PreparedVectors(rows=x, totals=np.einsum("ij,ij->i", x, x))


def _prepare_square_roots(x: Array) -> PreparedVectors:
    return _prepare_sums(np.sqrt(x))


def _prepare_numerator(x: Array) -> PreparedVectors:
    x = x + SMOOTHING
    return PreparedVectors(rows=x * x, totals=-2 * x.sum(axis=1))


def _prepare_denominator(x: Array) -> PreparedVectors:
    x = x + SMOOTHING
    return PreparedVectors(rows=1 / x, totals=x.sum(axis=1))


def _create_log_preparer(
    build_rows: Callable[[Array, Array], Array], entropy_weight: float = 1
) -> Callable[[Array], PreparedVectors]:
    def prepare(x: Array) -> PreparedVectors:
        # Logarithms relative to SMOOTHING give the same distance, and exactly 0 for empty bins.
        log = np.log1p(x / SMOOTHING)
        x = x + SMOOTHING
        totals = np.einsum("ij,ij->i", x, log) * np.float32(entropy_weight)
        return PreparedVectors(rows=build_rows(x, log), totals=totals)

    return prepare


def _add_totals(sums: Array, query_totals: Array, stored_totals: Array, _: int) -> Array:
    sums += query_totals
    sums += stored_totals
    return np.maximum(sums, 0, out=sums)


def _divide_by_totals(sums: Array, query_totals: Array, stored_totals: Array, _: int) -> Array:
    sums /= np.maximum(query_totals, _EPSILON) + stored_totals
    return sums


def _subtract_from_one(sums: Array, *_: object) -> Array:
    return np.maximum(np.subtract(1, sums, out=sums), 0, out=sums)


DISTANCES = {
    distance.name: distance
    for distance in (
        Distance(
            name="euclidean",
            formula="√Σ(p−q)²",
            term=Term.SQUARE,
            kinds=_ALL_KINDS,
            finalize=lambda sums, *_: np.sqrt(sums, out=sums),
        ),
        Distance(name="manhattan", formula="Σ|p−q|", term=Term.ABSOLUTE, kinds=_ALL_KINDS),
        Distance(name="chiSquared", formula="Σ(p−q)²/(p+q)", term=Term.CHI_SQUARED),
        Distance(
            name="pearson",
            formula="Σ(p−q)²/q",
            term=Term.PRODUCT,
            finalize=_add_totals,
            prepare_queries=_prepare_numerator,
            prepare_stored=_prepare_denominator,
        ),
        Distance(
            name="neyman",
            formula="Σ(p−q)²/p",
            term=Term.PRODUCT,
            finalize=_add_totals,
            prepare_queries=_prepare_denominator,
            prepare_stored=_prepare_numerator,
        ),
        Distance(name="canberra", formula="Σ|p−q|/(p+q)", term=Term.CANBERRA),
        Distance(
            name="KL",
            formula="Σp·ln(p/q)",
            term=Term.PRODUCT,
            kinds=("histogram",),
            finalize=_add_totals,
            prepare_queries=_create_log_preparer(lambda x, log: x),
            prepare_stored=_create_log_preparer(lambda x, log: -log, entropy_weight=0),
        ),
        Distance(
            name="symmetricKL",
            formula="Σ(p−q)·ln(p/q)",
            term=Term.PRODUCT,
            finalize=_add_totals,
            prepare_queries=_create_log_preparer(lambda x, log: np.hstack([x, log])),
            prepare_stored=_create_log_preparer(lambda x, log: -np.hstack([log, x])),
        ),
        Distance(
            name="motyka",
            formula="Σmax(p,q) / Σ(p+q)",
            term=Term.ABSOLUTE,
            finalize=lambda *arguments: (1 + _divide_by_totals(*arguments)) / 2,
        ),
        Distance(
            name="cosine",
            formula="1 − Σpq / (‖p‖·‖q‖)",
            term=Term.PRODUCT,
            kinds=_ALL_KINDS,
            finalize=_subtract_from_one,
            prepare_queries=_prepare_unit_vectors,
            prepare_stored=_prepare_unit_vectors,
        ),
        Distance(
            name="dice",
            formula="Σ(p−q)² / Σ(p²+q²)",
            term=Term.SQUARE,
            kinds=_ALL_KINDS,
            finalize=_divide_by_totals,
            prepare_queries=_prepare_squared_norms,
            prepare_stored=_prepare_squared_norms,
        ),
        Distance(
            name="bhattacharyya",
            formula="−ln Σ√(pq)",
            term=Term.PRODUCT,
            kinds=("histogram",),
            finalize=lambda sums, *_: np.abs(np.log(sums.clip(_EPSILON, 1))),
            prepare_queries=_prepare_square_roots,
            prepare_stored=_prepare_square_roots,
        ),
        Distance(
            name="gower",
            formula="Σ|p−q| / d",
            term=Term.ABSOLUTE,
            kinds=_ALL_KINDS,
            finalize=lambda sums, _p, _q, dimension: sums / dimension,
        ),
        Distance(
            name="sorensen",
            formula="Σ|p−q| / Σ(p+q)",
            term=Term.ABSOLUTE,
            finalize=_divide_by_totals,
        ),
    )
}

_ALIASES = {
    "chi2": "chiSquared",
    "chisquare": "chiSquared",
    "kldivergance": "KL",
    "kldivergence": "KL",
    "symmetrickldivergance": "symmetricKL",
    "symmetrickldivergence": "symmetricKL",
    "sørensen": "sorensen",
}


def normalize_distance_name(name: str) -> str:
    """Return the key in `DISTANCES` for any accepted spelling, or raise `OrecError`."""
    return _ALIASES.get(fold_name(name)) or match_name(name, DISTANCES, "distance")


DistanceName = Annotated[str, AfterValidator(normalize_distance_name)]


def get_distance(name: str | None, kind: Kind, feature_name: str) -> Distance:
    """Return the distance called `name` or, if that is None, the default for `kind`.

    Raises:
        UndefinedPair: The distance is undefined for `kind`. The message includes `feature_name`.
    """
    default_name = "cosine" if kind == "signed" else "chiSquared"
    distance = DISTANCES[normalize_distance_name(name or default_name)]
    distance.validate_kind(kind, feature_name)
    return distance


def find_rank_equivalent(name: str, kinds: list[Kind]) -> str | None:
    """Return an earlier distance that ranks neighbors identically for feature blocks of `kinds`."""
    if name == "gower" or (name == "sorensen" and set(kinds) == {"histogram"}):
        return "manhattan"
    if name == "motyka" and len(kinds) == 1:  # Its offset of ½ changes the weights of blocks.
        return "manhattan" if kinds == ["histogram"] else "sorensen"
    return None
