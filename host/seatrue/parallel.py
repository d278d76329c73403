"""Independent jobs, such as folds and ensemble members, here or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from seatrue.progress import track
from seatrue_shared.errors import SeatrueError

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")
_on_cluster = ContextVar("on_cluster", default=False)


@contextmanager
def cluster(address: str | None, patience_s: float = 10) -> Iterator[None]:
    """Send `each` and dask's own work to the scheduler at `address`, if there is one."""
    if address is None:
        yield
        return
    from distributed import Client
    from joblib import parallel_config

    try:
        client = Client(address, timeout=patience_s)
    except (OSError, ValueError) as error:
        raise SeatrueError(
            f"No Dask scheduler answers at {address}. Start `dask scheduler` and its workers, "
            "or leave out --scheduler."
        ) from error
    token = _on_cluster.set(True)
    try:
        with client, parallel_config(backend="dask"):
            yield
    finally:
        _on_cluster.reset(token)


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """For work on many small matrices. BLAS's threads gain little there, and on a busy machine
    they spin while they wait for each other, which makes a fit many times slower."""
    with _pools().limit(limits=1 if wanted else None):
        yield


@cache
def _pools() -> "ThreadpoolController":
    import scipy.linalg  # noqa: F401  It loads a BLAS of its own.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def each(job: Callable[[T], R], items: Iterable[T], what: str) -> list[R]:
    """`job` of every item, in order. A job carries its own seed, so it gives the same anywhere."""
    items = list(items)
    if not _on_cluster.get():
        return [job(item) for item in track(items, what, len(items))]
    from joblib import Parallel, delayed

    return Parallel(n_jobs=-1)(delayed(job)(item) for item in track(items, what, len(items)))
