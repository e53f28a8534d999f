from gateway.admin.gauges import GAUGES
from gateway.telemetry.metrics import COUNTERS, HISTOGRAMS
from tests.docs.reference.markdown import names, table


def make():
    histograms = {name: (meaning, "model") for name, (meaning, _) in HISTOGRAMS.items()}
    rows = [
        (f"`{name}{suffix}`", kind, names(labels), f"{meaning}.")
        for kind, suffix, metrics in (
            ("Counter", "_total", COUNTERS),
            ("Histogram", "_seconds", histograms),
            ("Gauge", "", GAUGES),
        )
        for name, (meaning, *labels) in metrics.items()
    ]
    return table(("Metric", "Type", "Labels", "Meaning"), rows)
