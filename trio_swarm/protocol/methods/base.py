"""The base class of a method's parameters, and the types that several methods share."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Generic, TypeVar, get_args

from msgspec import Meta, Struct

Result = TypeVar("Result")

Word = Annotated[str, Meta(min_length=1, max_length=1024)]
AgentName = Annotated[Word, Meta(description="A name, an id, or a unique prefix of either")]
Key = Annotated[Word, Meta(description="Makes the call safe to repeat while the agent exists")]
Argument = Annotated[str, Meta(min_length=1, max_length=65536, pattern=r"^[^\x00]*$")]
Seq = Annotated[int, Meta(ge=0)]
Count = Annotated[int, Meta(ge=1)]
Moment = Annotated[datetime, Meta(tz=True)]
# JSON has no infinity, and a deadline must fit in a date.
Amount = Annotated[float, Meta(gt=0, le=1e9)]


class Method(Struct, Generic[Result], forbid_unknown_fields=True, omit_defaults=True):
    method: ClassVar[str]

    @classmethod
    def result_type(cls) -> Any:
        return get_args(vars(cls)["__orig_bases__"][0])[0]

    def reply_type(self) -> Any:
        """What the answer to this very call is read as."""
        return self.result_type()


class Nothing(Struct):
    """An empty result."""
