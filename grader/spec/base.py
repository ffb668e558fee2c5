"""What every table of a spec has in common."""

import difflib
from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def did_you_mean(word: str, valid: Iterable[str]) -> str:
    spellings = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=0)
    return f"Did you mean `{spellings[nearest[0]]}`?" if nearest else ""
