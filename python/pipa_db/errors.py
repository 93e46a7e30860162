"""The exceptions. Each one's text names the file and the cause."""


class Error(Exception):
    """The base of them all."""


class OpenError(Error):
    """The database or dataset cannot be opened."""


class IngestError(Error):
    """A profile cannot be read or stored. The database is as it was."""


class NoSuchRunError(Error, LookupError):
    """No run fits a name or selector."""


class QueryError(Error):
    """SQL failed, or the runs cannot answer the question."""


class ExportError(Error):
    """An export cannot be written."""


class RecordError(Error):
    """A command cannot be recorded, or has failed. The repeats before it are stored."""


class MeasureError(Error):
    """`ab` or `bisect` cannot build or run something. The text ends with what that printed."""


class PipaWarning(UserWarning):
    """What the command would warn of, such as runs from different machines."""
