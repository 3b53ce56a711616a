"""Groups several `Project.write()` blocks of one thread into one transaction."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection


@dataclass
class SharedTransaction:
    """A transaction that begins at the first write, so that slow work before it holds no lock."""

    directory: Path
    exit_stack: ExitStack
    connection: Connection | None = None
    commit_callbacks: list[Callable[[], object]] = field(default_factory=list)

    @contextmanager
    def join(self, begin: Callable[[], AbstractContextManager[Connection]]) -> Iterator[Connection]:
        """Run a block in a savepoint, so that a block that raises still changes nothing."""
        if self.connection is None:
            self.connection = self.exit_stack.enter_context(begin())
        with self.connection.begin_nested():
            yield self.connection


class _ThreadState(threading.local):
    # Not a context variable: a thread that a request starts must not inherit its connection.
    transaction: SharedTransaction | None = None


_thread_state = _ThreadState()


def get_shared_transaction(directory: Path) -> SharedTransaction | None:
    """Return this thread's open shared transaction on the project in `directory`."""
    transaction = _thread_state.transaction
    return transaction if transaction and transaction.directory == directory else None


@contextmanager
def share_transaction(directory: Path) -> Iterator[None]:
    """Commit all of this thread's writes to the project in `directory` together, when the block ends without error."""
    with ExitStack() as exit_stack:
        transaction = _thread_state.transaction = SharedTransaction(directory, exit_stack)
        try:
            yield
        finally:
            _thread_state.transaction = None
    for callback in transaction.commit_callbacks:
        callback()


def run_after_commit(callback: Callable[[], object]) -> None:
    """Call `callback` when this thread's shared transaction has committed, or at once if there is none."""
    if transaction := _thread_state.transaction:
        transaction.commit_callbacks.append(callback)
    else:
        callback()
