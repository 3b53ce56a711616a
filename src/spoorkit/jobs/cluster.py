"""Run a pack on a Dask cluster. The pack is sent to each worker once, which needs only spoorkit and the inputs."""

import importlib.metadata
import secrets
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from spoorkit.core.errors import SpoorkitError, needs_extra
from spoorkit.core.options import Device
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.models.engines.base import Precision
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.labels import PackLabels
from spoorkit.models.looker import Looker
from spoorkit.models.pack import MANIFEST, Pack

with needs_extra("cluster", "--cluster"):
    import distributed

_CONNECT_S, _QUEUED_EACH = 15, 3


class _Models(distributed.WorkerPlugin):  # type: ignore[misc]
    """The scheduler hands this to every worker, also to those that join or restart later."""

    def __init__(self, files: dict[str, bytes], device: Device) -> None:
        self._files, self._device, self._version = files, device, importlib.metadata.version("spoorkit")

    def setup(self, worker: Any) -> None:
        if importlib.metadata.version("spoorkit") != self._version:
            raise SpoorkitError(f"a worker has another version of spoorkit than {self._version}")
        self._folder, self._threads = Path(tempfile.mkdtemp(dir=worker.local_directory)), worker.state.nthreads
        while self._files:
            name, content = self._files.popitem()
            (self._folder / name).parent.mkdir(exist_ok=True)
            (self._folder / name).write_bytes(content)
        self.turn = threading.Lock()
        self._looker: Looker | None = None

    def teardown(self, worker: Any) -> None:
        self._looker = None
        shutil.rmtree(self._folder, ignore_errors=True)

    def looker(self, precision: Precision) -> Looker:
        """Kept from task to task. There is one at a time, since each holds the networks in memory."""
        if self._looker is None or self._looker.precision != precision:
            self._looker, pack = None, Pack.open(self._folder)
            engine = choose_engine(self._device, pack.graphs[-1], SILENT, self._threads)
            int8 = {path.stem: path for path in self._folder.glob("int8/*.xml")}
            self._looker = Looker(PackLabels(pack), engine, precision, int8)
        return self._looker


@dataclass(frozen=True)
class Cluster:
    client: Any
    name: str

    def map[Job, Result](
        self, work: Callable[[Job, Looker], Result], jobs: Iterable[Job], precision: Precision
    ) -> Iterator[tuple[Job, Result]]:
        """In the order in which they finish. Dask gives a dead worker's jobs to another."""
        waiting, sent, finished = iter(jobs), dict[str, Job](), distributed.as_completed(loop=self.client.loop)

        def top_up() -> None:
            room = _QUEUED_EACH * max(1, len(self.client.nthreads())) - len(sent)
            for job in islice(waiting, max(0, room)):
                future = self.client.submit(_on_worker, self.name, work, _Parcel(job), precision, pure=False)
                sent[future.key] = job
                finished.add(future)

        top_up()
        for future in finished:
            try:
                result = future.result()
            except (distributed.KilledWorker, distributed.client.FutureCancelledError, OSError) as error:
                raise SpoorkitError(f"The cluster failed: {error}. Run the same command to go on from here.") from error
            job = sent.pop(future.key)
            future.release()
            top_up()
            yield job, result


class _Parcel[Job]:
    """Dask looks inside tuples and dataclasses for its own tasks, and rebuilds them."""

    def __init__(self, job: Job) -> None:
        self.job = job


def _on_worker[Job, Result](
    name: str, work: Callable[[Job, Looker], Result], parcel: _Parcel[Job], precision: Precision
) -> Result:
    models = distributed.get_worker().plugins[name]
    with models.turn:  # one network has all of a worker's threads
        return work(parcel.job, models.looker(precision))


@contextmanager
def open_cluster(
    address: str, pack: Pack, int8: Iterable[Path], device: Device, reporter: Reporter
) -> Iterator[Cluster]:
    """`int8` are the copies of its graphs to use in that precision."""
    files = {name: (pack.folder / name).read_bytes() for name in (MANIFEST, *pack.manifest.files)}
    files |= {f"int8/{path.name}": path.read_bytes() for copy in int8 for path in (copy, copy.with_suffix(".bin"))}
    with ExitStack() as stack:
        try:
            client = stack.enter_context(distributed.Client(address, timeout=_CONNECT_S, set_as_default=False))
        except (OSError, ValueError) as error:
            raise SpoorkitError(f"No Dask scheduler answers at {address}. Start one with: dask scheduler") from error
        workers, name = len(client.nthreads()), f"spoorkit-{secrets.token_hex(6)}"
        reporter.say(
            f"Sending the pack to {workers} worker(s)." if workers else "Waiting for the cluster's first worker."
        )
        try:
            client.register_plugin(_Models(files, device), name)
        except (ImportError, SpoorkitError) as error:
            raise SpoorkitError(f"The workers cannot take the pack: {error}. Install this spoorkit on each.") from error
        finally:
            files.clear()
            stack.callback(_forget, client, name)
        yield Cluster(client, name)


def _forget(client: Any, name: str) -> None:
    if client.status == "running":
        client.unregister_worker_plugin(name)
