"""What is wrong with a user's files, gathered so that one pass reports all of it."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from cfa_core.errors import UserError

log = logging.getLogger("cfa")


class Problem(NamedTuple):
    severity: Literal["error", "warning"]
    kind: str
    message: str  # names the file, the line or object, and the cause


class Problems(list[Problem]):
    def error(self, kind: str, where: object, cause: object) -> None:
        self.append(Problem("error", kind, f"{where}: {cause}"))

    def warn(self, kind: str, where: object, cause: object) -> None:
        self.append(Problem("warning", kind, f"{where}: {cause}"))

    @contextmanager
    def reading(self, file: Path) -> Iterator[None]:
        """Record a file that cannot be opened, decoded or parsed, and carry on after the block."""
        try:
            yield
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            cause = f"is not {error.encoding.upper()} text; save it as UTF-8"
            self.error("unreadable file", f"{file}, line {line}", cause)
        except (OSError, ValueError, RecursionError) as error:
            self.error("unreadable file", file, getattr(error, "strerror", None) or error)

    def brief(self, severity: str, most: int) -> list[str]:
        """The first `most` messages of each kind, and a count of the others."""
        kinds = defaultdict(list)
        for problem in self:
            if problem.severity == severity:
                kinds[problem.kind].append(problem.message)
        lines = []
        for kind, messages in kinds.items():
            lines += messages[:most]
            if len(messages) > most:
                lines[-1] += f" (and {len(messages) - most:,} more: {kind})"
        return lines

    def settle(self) -> None:
        """Raise the errors as one, or else log the warnings."""
        if errors := self.brief("error", most=3):
            raise UserError("\n".join(errors))
        for line in self.brief("warning", most=1):
            log.warning("%s", line)
