"""Whether the standard OTEL_* variables ask for spans. Only then is OpenTelemetry imported."""

import logging
import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.telemetry.spans import Spans

# For each protocol, its exporter's module and what to install for it.
_EXPORTERS = {
    "http/protobuf": ("http", "tallygate[otel]"),
    "grpc": ("grpc", "tallygate[otel] and opentelemetry-exporter-otlp-proto-grpc"),
}
_WITH_CONTENT = ("true", "span_only", "span_and_event")

log = logging.getLogger(__name__)


def from_environment() -> "Spans | None":
    """These variables are often set for a whole cluster, so a fault in them stops only spans."""
    has_address = _setting("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    exporters = _setting("TRACES_EXPORTER") or ("otlp" if has_address else "none")
    if exporters == "none" or _setting("SDK_DISABLED") == "true":
        return None
    protocol = (
        _setting("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL") or "http/protobuf"
    )
    try:
        if "otlp" not in exporters or protocol not in _EXPORTERS:
            raise ValueError(f"the exporter must be otlp, over {' or '.join(_EXPORTERS)}")
        module = f"opentelemetry.exporter.otlp.proto.{_EXPORTERS[protocol][0]}.trace_exporter"
        exporter = import_module(module).OTLPSpanExporter()
        from gateway.telemetry.spans import Spans

        with_content = _setting("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in _WITH_CONTENT
        return Spans(exporter, with_content)
    except ImportError:
        cause = f"install {_EXPORTERS[protocol][1]}"
    except ValueError as error:
        cause = str(error)
    log.error("The OTEL_* variables ask for spans, but none will be sent: %s.", cause)
    return None


def _setting(*names: str) -> str:
    """The first that is set."""
    values = (os.environ.get(f"OTEL_{name}", "").strip().lower() for name in names)
    return next(filter(None, values), "")
