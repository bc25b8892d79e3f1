"""Parameter types that several routes share."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

Id = Annotated[str, Field(max_length=64)]
Limit = Annotated[int, Query(ge=1, le=500)]
Offset = Annotated[int, Query(ge=0, le=1_000_000)]
SearchTerms = Annotated[str, Query(max_length=200, description="Words that must all occur.")]
