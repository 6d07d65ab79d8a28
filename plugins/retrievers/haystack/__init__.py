import os

from harness.plugins.retrievers.haystack.params import HaystackParams
from harness.plugins.retrievers.haystack.retriever import Haystack

# Haystack reads this when it is imported, which no module above does until a job needs it.
os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

__all__ = ["Haystack", "HaystackParams"]
