"""The request and response bodies of the service."""

import re
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    create_model,
)

from onesided.data.cases import PRIOR, Schema
from onesided.desk.ledger.journal import LONGEST_ID

MAX_BYTES = 4 * 2**20
MAX_ITEMS = 1000

_Id = Annotated[StrictStr, Field(min_length=1, max_length=LONGEST_ID)] | StrictInt
_Text = Annotated[StrictStr, Field(max_length=10_000)]
_Cell = _Text | StrictBool | StrictInt | StrictFloat | None
_JSON_TYPES = {"number": ["number", "boolean", "string", "null"], "date": ["string", "null"]}
_ANY_TYPE = ["string", "number", "boolean", "null"]


def _not_a_date_in_digits(value: Any) -> Any:
    """A number is read as Unix time. One with nine digits or fewer is far more likely a date such as 20241226."""
    if isinstance(value, int | float | str) and re.fullmatch(r"[-+]?\d{1,9}(\.\d*)?", str(value).strip()):
        raise ValueError("write a date as 2024-12-26, and a time as 2024-12-26T09:30:00Z")
    return value


_Time = Annotated[datetime | date | None, BeforeValidator(_not_a_date_in_digits)]


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Timed(_Message):
    at: _Time = Field(None, description="By default, now.")


def requests_for(schema: Schema | None) -> tuple[type[BaseModel], type[BaseModel]]:
    """Build the request models for decisions and records. They document the desk's columns; the desk checks them."""
    kinds = {name: kind for name, kind in (schema.kind if schema else {}).items() if name != PRIOR}
    columns: dict[str, Any] = {
        name: {"anyOf": [{"type": each} for each in _JSON_TYPES.get(kind, _ANY_TYPE)], "description": kind}
        for name, kind in kinds.items()
    }
    cells = Annotated[dict[str, _Cell], Field(json_schema_extra={"properties": columns, "required": list(columns)})]
    application = create_model("Application", __base__=_Message, id=(_Id, ...), case=(cells, ...))
    applications = Annotated[list[application], Field(max_length=MAX_ITEMS)]  # type: ignore[valid-type]
    record = create_model(
        "Record",
        __base__=_Message,
        id=(_Id, ...),
        accept=(StrictBool, ...),
        case=(cells | None, None),
        p_accept=(StrictFloat | None, None),
        amount=(StrictFloat | None, Field(None, description="What it is lent, for a counter-offer.")),
        by=(_Text | None, Field(None, description="Who decided.")),
        reason=(_Text | None, Field(None, description="Up to four reasons, parted by semicolons.")),
    )
    records = Annotated[list[record], Field(max_length=MAX_ITEMS)]  # type: ignore[valid-type]
    return (
        create_model("DecisionRequest", __base__=_Timed, applications=(applications, ...), shadow=(StrictBool, False)),
        create_model("RecordRequest", __base__=_Timed, records=(records, ...), correct=(StrictBool, False)),
    )


class Decision(BaseModel):
    id: str | int
    accept: bool
    p_good: float | None
    explored: bool
    settled_by: str
    p_accept: float | None
    version: int = Field(description="The model version that gave p_good; 0 if there was none yet.")
    referred: bool = Field(description="Not accepted, but left for an underwriter.")
    expected_profit: float | None = Field(description="What accepting the case is expected to earn.")
    amount: float | None = Field(description="What it is offered: its request, or less for a trial. 0 if declined.")


class DecisionResponse(BaseModel):
    decisions: list[Decision]
    shadow: bool


class Outcome(_Message):
    id: _Id
    good: StrictBool
    profit: StrictFloat | None = Field(None, description="What it really earned: negative for a loss.")
    at: _Time = None


class OutcomeRequest(_Message):
    outcomes: Annotated[list[Outcome], Field(max_length=MAX_ITEMS)]
    correct: StrictBool = False
    as_of: _Time = None


class Signal(_Message):
    id: _Id
    signal: dict[str, _Cell] = Field(description="Any columns about the case, such as its days past due.")


class SignalRequest(_Timed):
    signals: Annotated[list[Signal], Field(max_length=MAX_ITEMS)]


class WithdrawalRequest(_Timed):
    ids: Annotated[list[_Id], Field(max_length=MAX_ITEMS)]


class Taken(BaseModel):
    new: int = Field(description="How many were not known already.")


class Problem(BaseModel):
    detail: str
