"""The `cfa` command. A user's mistake ends it with one message and no traceback."""

import logging
import sys
from collections.abc import Sequence

from cfa_core.cli.arguments import parser
from cfa_core.errors import UserError


def main(words: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(words)
    log, handler = logging.getLogger("cfa"), logging.StreamHandler()
    handler.setFormatter(_Plain())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        arguments.run(arguments)
    except UserError as error:
        return _fail(str(error))
    except BrokenPipeError:
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        print("cfa: stopped; the same command goes on from what was saved", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
    return 0


def _fail(message: str) -> int:
    print(f"cfa: error: {message}", file=sys.stderr)
    return 1


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "warning: " * (record.levelno > logging.INFO) + record.getMessage()
