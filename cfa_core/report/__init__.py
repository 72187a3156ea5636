"""From runs to the report: the experiments, their verdicts, and the page that shows them."""

from cfa_core.report.experiment import Experiment

__all__ = ["Experiment"]
