"""A transactional store, which behaves as a database does whether or not it is used well."""

from dataclasses import dataclass, field


@dataclass(eq=False)
class Transaction:
    """Rolling back to a savepoint undoes every later write, whoever made it."""

    rows: list = field(default_factory=list)
    ever_written: list = field(default_factory=list)
    committed: set | None = None
    user: str | None = None

    def write(self, row):
        self.rows.append(row)
        self.ever_written.append(row)

    def end(self, savepoint, keep):
        """End the savepoint, or the whole transaction if that is `None`."""
        if savepoint is None and keep:
            self.committed = set(self.rows)
        if savepoint is None or not keep:
            del self.rows[savepoint or 0 :]
