"""The same estimators over Dask partitions. Needs the `dask` extra."""

from nearbayes.errors import import_extra

import_extra("dask.dataframe", "dask")

from nearbayes.distributed.fitting import fit  # noqa: E402
from nearbayes.distributed.neighbors import ClusterNeighbors  # noqa: E402
from nearbayes.distributed.predicting import predict, predict_proba  # noqa: E402

__all__ = ["ClusterNeighbors", "fit", "predict", "predict_proba"]
