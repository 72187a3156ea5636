"""The network: backbone, pyramid and two-stage point head, and decoding its output into boxes."""

from cfa_core.model.decode import decode
from cfa_core.model.network import Network

__all__ = ["Network", "decode"]
