"""Errors that are meant for the user."""


class WorkbenchError(ValueError):
    """Bad input or an impossible setting; the message is plain text that says what to do."""


USER_ERRORS = (WorkbenchError, OSError, MemoryError)


def format_error(error: BaseException) -> str:
    """Return a one-sentence message for an error of a type in `USER_ERRORS`."""
    if isinstance(error, MemoryError):
        return "There is not enough memory for this; use fewer images."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else f"{error.strerror}."
    return str(error)
