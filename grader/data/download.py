"""Fetching a declared source."""

from pathlib import Path

from grader.errors import UsageError
from grader.spec import Assignment


def download(assignment: Assignment) -> Path:
    """The file goes to the user's cache, where courses share it and backups leave it out."""
    import pooch

    data = assignment.data
    name = data.source.partition("?")[0].rpartition("/")[2] or "FILE"
    try:
        cache = pooch.os_cache("keras-grader")
        return Path(pooch.retrieve(data.source, f"sha256:{data.sha256}", path=cache))
    except (OSError, ValueError) as error:
        # A ValueError is how pooch reports a wrong checksum; requests' errors are OSErrors.
        cause = type(error).__name__ if isinstance(error, OSError) else "its checksum differs"
        raise UsageError(
            f"The data of {assignment.id} could not be downloaded ({cause}). Get {data.source} "
            f"another way, then run: grader data import {assignment.id} {name}"
        ) from None
