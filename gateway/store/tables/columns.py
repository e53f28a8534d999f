"""The types of columns."""

from typing import Annotated

from sqlalchemy import BigInteger, Double, Integer, Text, text
from sqlmodel import Field

# Left to itself, sqlmodel would use VARCHAR and a 32-bit INTEGER.
Str = Annotated[str, Field(sa_type=Text)]
Int = Annotated[int, Field(sa_type=BigInteger)]
OptionalStr = Annotated[str | None, Field(sa_type=Text)]
OptionalInt = Annotated[int | None, Field(sa_type=BigInteger)]
StrKey = Annotated[str, Field(sa_type=Text, primary_key=True)]
IntKey = Annotated[int, Field(sa_type=BigInteger, primary_key=True)]
Float = Annotated[float, Field(sa_type=Double)]
# It is 0 in rows from before the column was added.
AddedInt = Annotated[int, Field(sa_type=BigInteger, sa_column_kwargs={"server_default": text("0")})]
# With a name, it makes an account id: see `core/account_ids.py`.
Generation = AddedInt
GenerationKey = Annotated[
    int, Field(sa_type=BigInteger, primary_key=True, sa_column_kwargs={"server_default": text("0")})
]
# SQLite numbers rows only in a column whose type is exactly INTEGER.
Serial = Annotated[
    int | None, Field(sa_type=BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
]
