"""Models of the sorts that lose something in JSON, and a generator of values. It runs under the release too."""

import collections
import dataclasses
import datetime
import enum
import random
import uuid
import zoneinfo
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    PrivateAttr,
    RootModel,
    computed_field,
    field_serializer,
    field_validator,
    model_serializer,
)

T = TypeVar("T")
validations = []


class Colour(enum.Enum):
    RED = "red"
    PAIR = (1, 2)


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 2


class Cents(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def in_cents(cls, amount):
        validations.append(amount)
        return amount * 100


class Animal(BaseModel):
    name: str


class Dog(Animal):
    tricks: list[str] = []


class Twin(BaseModel):
    name: str


class Left(BaseModel):
    side: Literal["left"] = "left"


class Right(BaseModel):
    side: Literal["right"] = "right"


class Box(BaseModel, Generic[T]):
    item: T


class Days(RootModel[list[datetime.date]]):
    pass


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: int
    day: datetime.date


class Span(NamedTuple):
    start: int
    end: Decimal


class Ordinary(BaseModel):
    """All that the release stored faithfully."""

    model_config = ConfigDict(extra="allow")
    full_name: str = Field(alias="fullName")
    when: datetime.datetime
    wait: datetime.timedelta = datetime.timedelta(seconds=1.5)
    price: Decimal | None = None
    size: Size = Size.SMALL
    side: Annotated[Left | Right, Field(discriminator="side")] = Left()
    either: Left | Right | None = None
    pets: list[Animal] = []
    by_number: dict[int, Animal] = {}
    pair: tuple[int, datetime.date] | None = None
    numbers: frozenset[int] = frozenset()
    point: Point | None = None
    span: Span | None = None
    place: Path = Path("a/b")
    site: HttpUrl = HttpUrl("https://example.com/a")
    ident: uuid.UUID = uuid.UUID(int=5)
    box: Box[int] | None = None
    days: Days | None = None
    anything: Any = None
    note: str = Field("none", exclude=True)
    _seen: list = PrivateAttr(default_factory=list)

    @computed_field
    def initial(self) -> str:
        return self.full_name[:1]


class Lossy(BaseModel):
    model_config = ConfigDict(extra="allow")
    pet: Animal
    one_of: Animal | Twin | None = None
    ratio: float = 0.0
    anything: Any = None
    hidden: Any = Field(None, exclude=True)
    _private: Any = PrivateAttr(None)

    @field_serializer("ratio")
    def rounded(self, ratio):
        return round(ratio, 1)


class Summary(BaseModel):
    parts: list[Any]

    @model_serializer
    def counted(self):
        return f"{len(self.parts)} parts"


def json_value(rng, depth=0):
    if depth > 2 or rng.random() < 0.5:
        return rng.choice([None, True, 0, 7, -1.5, "", "中文", "2026-01-02"])
    items = [json_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    return items if rng.random() < 0.5 else {rng.choice(["a", "b", "data", "$model"]): item for item in items}


def ordinary(rng):
    day, pet = datetime.date(2026, 1, rng.randint(1, 3)), Animal(name=rng.choice("ab"))
    optional = {
        "price": Decimal("1.10"),
        "size": 2,
        "side": Right(),
        "either": rng.choice([Left(), Right()]),
        "pets": [pet] * rng.randrange(3),
        "by_number": {3: pet},
        "pair": (1, day),
        "numbers": {1, 2},
        "point": Point(1, day),
        "span": Span(1, Decimal(2)),
        "box": Box[int](item=1),
        "days": Days([day]),
        "anything": json_value(rng),
        "spare": json_value(rng),
    }
    when = datetime.datetime(2026, 1, 2, 3, tzinfo=rng.choice([None, datetime.UTC]))
    return Ordinary(fullName="Ann", when=when, **{name: it for name, it in optional.items() if rng.random() < 0.4})


def scalar(rng):
    day = datetime.date(2026, 1, 2)
    return rng.choice(
        [day, Decimal("1.10"), Decimal("1.1"), Colour.RED, Colour.PAIR, Size.LARGE, Path("a"), b"ab", Point(1, day)]
    )


def released_value(rng, depth=0):
    """One whose fingerprint must be what the release gave it."""
    if depth > 1 or rng.random() < 0.4:
        return rng.choice([json_value, ordinary, scalar])(rng)
    items = [released_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    keyed = {rng.choice(["a", "b", 1, datetime.date(2026, 1, 2)]): item for item in items}
    return rng.choice([items, tuple(items), keyed, {scalar(rng), scalar(rng)}, Span(1, Decimal(2))])


def lossy_value(rng, depth=0):
    if depth > 2 or rng.random() < 0.25:
        beijing = datetime.datetime(2026, 1, 2, tzinfo=zoneinfo.ZoneInfo("Asia/Shanghai"))
        return rng.choice([json_value(rng), scalar(rng), Cents(amount=5), beijing, 2**70, Span(1, Decimal(2))])
    inner = [lossy_value(rng, depth + 1) for _ in range(3)]
    pet, one_of = rng.choice([Animal(name="a"), Dog(name="a", tricks=["sit"])]), rng.choice([Animal, Twin])(name="a")
    ratio = rng.choice([0.5, 0.51, 0.52])
    lossy = Lossy(pet=pet, one_of=one_of, ratio=ratio, anything=inner[0], hidden=inner[1], spare=inner[2])
    lossy._private = rng.choice([None, inner[0], b"\xff", collections.Counter("aab"), {(1, 2): {3}}])
    return rng.choice([lossy, lossy, Summary(parts=inner), Box(item=tuple(inner)), Box(item={1: inner[0]})])


def released_values(count):
    rng = random.Random(7)
    return [released_value(rng) for _ in range(count)]
