"""Which rows of some data are a fair test of some models."""

import numpy as np

from scba import InputError
from surrogate.data import Array, Dataset, Split
from surrogate.models.info import Info


def unseen_rows(data: Dataset | Split, infos: list[Info]) -> tuple[Dataset, list[str]]:
    """Return the rows to score on, and sentences that say which they are."""
    rows, note = _candidates(data, infos)
    seen = np.zeros(len(rows), bool)
    for info in infos:
        seen |= np.isin(info.aligned(rows).keys, np.r_[info.train_keys, info.validation_keys])
    if seen.all():
        raise InputError(
            "no test rows are left: the models were trained or validated on all of them; "
            "make new points with scba-generate --sobol"
        )
    left_out = (
        f"{seen.sum():,} of {len(rows):,} rows are left out of the test, "
        "because a model was trained or validated on them."
    )
    return rows[~seen], [note, left_out] if seen.any() else [note]


def seen_rows(data: Dataset | Split, info: Info | None) -> dict[str, Dataset]:
    """Return the rows that a model was trained and validated on, as far as `data` holds them."""
    parts: dict[str, Dataset] = {}
    if info:
        whole = Dataset.joined(data) if isinstance(data, Split) else data
        keys = info.aligned(whole).keys
        parts["train"] = whole[_distinct(keys, np.isin(keys, info.train_keys))]
        parts["validation"] = whole[_distinct(keys, np.isin(keys, info.validation_keys))]
    elif isinstance(data, Split):
        parts = {"train": data.train, "validation": data.validation}
    return {name: rows for name, rows in parts.items() if len(rows)}


def _candidates(data: Dataset | Split, infos: list[Info]) -> tuple[Dataset, str]:
    if isinstance(data, Split):
        rows = data.test[_distinct(data.test.keys)]
        return rows, f"The test rows are the test part of the split: {len(rows):,} points."
    chosen, seeds = np.zeros(len(data), bool), set()
    for info in infos:
        own = info.aligned(data)
        if own.digest == info.data_digest:
            chosen |= np.isin(own.keys, own.split(info.split_seed).test.keys)
            seeds.add(info.split_seed)
    rows, total = data[_distinct(data.keys, chosen if seeds else None)], len(np.unique(data.keys))
    if not seeds:
        return rows, f"The test rows come from all {total:,} distinct points of the data."
    return rows, (
        f"The test rows are the test split (split seed {', '.join(map(str, sorted(seeds)))}): "
        f"{len(rows):,} of the {total:,} distinct points."
    )


def _distinct(keys: Array, chosen: Array | None = None) -> Array:
    """Return the first row of each chosen key, in an order that is as good as random."""
    first = np.unique(keys, return_index=True)[1]
    return first if chosen is None else first[chosen[first]]
