"""What is wrong with the data, and one page that shows how a model does."""

from nearbayes.insight.diagnosis import diagnose
from nearbayes.insight.findings import Diagnosis, Finding
from nearbayes.insight.report import write_report

__all__ = ["Diagnosis", "Finding", "diagnose", "write_report"]
