"""One format for every log line, those of libraries and warnings too."""

import logging
import sys

import structlog
from structlog.typing import EventDict, Processor

from oarlock.model.text import printable


def configure_logs(form: str | None, level: str) -> None:
    as_text = form == "text" or (form is None and sys.stderr.isatty())
    stamp: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True, key="time"),
    ]
    order = ["time", "level", "job", "event"]
    render: list[Processor] = (
        [_printable, structlog.processors.LogfmtRenderer(key_order=order, drop_missing=True)]
        if as_text
        else [structlog.processors.JSONRenderer()]
    )
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[*stamp, structlog.stdlib.add_logger_name],
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.format_exc_info,
            *render,
        ],
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    logging.captureWarnings(True)
    structlog.configure(
        processors=[*stamp, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLogger().level),
        logger_factory=structlog.stdlib.LoggerFactory(),
        cache_logger_on_first_use=True,
    )


def _printable(_: object, __: str, event: EventDict) -> EventDict:
    return {key: printable(str(value)) for key, value in event.items()}
