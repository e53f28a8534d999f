"""The base class of the tables."""

from sqlmodel import SQLModel


class Record(SQLModel):
    """Its pydantic schema is built at first use, which for most tables is never."""

    model_config = SQLModel.model_config | {"defer_build": True}
