"""myFM's Bayesian timeSVD++ flipped, set up as in its MovieLens examples: relation blocks, groups and 512 sweeps."""

import numpy as np
import pandas as pd
from scipy import sparse

_SWEEPS = 512


def predictions(train: pd.DataFrame, test: pd.DataFrame, rank: int, cores: int) -> np.ndarray:
    """The test rows' ratings, from 1 to 5, by its ordered probit. Only predicting is threaded."""
    import myfm

    users, items = pd.Index(train.user.unique()), pd.Index(train.item.unique())
    has = _one_hot(users, train.user).T @ _one_hot(items, train.item)
    days = pd.Index(_days(train).unique()).dropna()

    def features(rows: pd.DataFrame) -> tuple[sparse.csr_matrix, list[myfm.RelationBlock]]:
        blocks = []
        for known, column, sets in ((users, rows.user, has), (items, rows.item, has.T)):
            codes, distinct = pd.factorize(column)
            own = _one_hot(known, distinct)
            scaled = sparse.diags(np.asarray(sets.sum(axis=1)).ravel() ** -0.5) @ sets
            blocks.append(myfm.RelationBlock(codes, sparse.hstack([own, own @ scaled], format="csr")))
        return _one_hot(days, _days(rows)), blocks

    groups = [size for size in map(len, (days, users, items, items, users)) if size]
    model = myfm.MyFMOrderedProbit(rank=rank)
    main, blocks = features(train)
    model.fit(main, train.rating.to_numpy(int) - 1, blocks, n_iter=_SWEEPS, group_shapes=groups)
    return 1 + model.predict_proba(*features(test), n_workers=cores) @ np.arange(5)


def _days(rows: pd.DataFrame) -> pd.Series:
    return rows.time.dt.floor("D") if "time" in rows else pd.Series(np.nan, rows.index)


def _one_hot(known: pd.Index, values: pd.Series | pd.Index) -> sparse.csr_matrix:
    """An unknown value gets an empty row."""
    columns = known.get_indexer(values)
    rows = np.flatnonzero(columns >= 0)
    return sparse.csr_matrix((np.ones(len(rows)), (rows, columns[rows])), shape=(len(values), len(known)))
