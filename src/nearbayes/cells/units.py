"""Units, currencies and multipliers, and which of them convert into one another."""

import re
from collections.abc import Mapping

from nearbayes.cells.dates import SECONDS_A_DAY

CLOCKS = ("h:mm", "m:ss")  # seconds, in a column where 12:30 has this meaning
COUNT = "count"  # plain numbers, in a column where some have a multiplier such as 5k
AMBIGUOUS = ("m", "b", "t")  # multipliers that are also units

CURRENCY = (
    r"[A-Z]{0,3}[$¢-¥\u20a0-\u20c0֏؋৳฿៛﷼＄￠￡￥￦]|(?:kr|Rs|Rp|Fr)\.?|zł|Kč|(?i:usd|eur|gbp)"
    r"|AED|ARS|AUD|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|HKD|HUF|IDR|ILS|INR|JPY|KES|KRW|MXN|MYR"
    r"|NGN|NOK|NZD|PKR|PLN|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|VND|ZAR"
)
# Each unit's size. The first of its names is the one in use; "m" is in three families.
_NAMED_SIZES: dict[str, dict[str, float]] = {
    "length": {
        **{"mm millimetre millimeter": 1e-3, "cm centimetre centimeter": 0.01},
        **{"m metre meter": 1, "km kilometre kilometer": 1e3, "mi mile": 1609.344},
        **{'in inch inches "': 0.0254, "ft foot feet '": 0.3048, "yd yard": 0.9144},
    },
    "time": {
        **{"ms msec millisecond": 1e-3, "s sec second": 1, "min minute": 60, "m": 60},
        **{"h hr hour": 3600, "day d": SECONDS_A_DAY, "week wk w": 7 * SECONDS_A_DAY},
        **{"month mo mth": 30.4375 * SECONDS_A_DAY, "year yr y": 365.25 * SECONDS_A_DAY},
        **dict.fromkeys(CLOCKS, 1),
    },
    COUNT: {
        **{COUNT: 1, "k thousand": 1e3, "lakh": 1e5, "million mn mio": 1e6, "m": 1e6},
        **{"crore cr": 1e7, "billion bn": 1e9, "b": 1e9, "trillion tn": 1e12, "t": 1e12},
    },
    "mass": {
        **{"mg milligram": 1e-3, "g gram": 1, "kg kilo kilogram": 1e3, "t tonne": 1e6},
        **{"oz ounce": 28.349523125, "lb pound": 453.59237},
    },
    "volume": {"ml cc millilitre milliliter": 1e-3, "cl": 0.01, "dl": 0.1, "l litre liter": 1},
    "data": {
        **{"b byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
        **{"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40},
    },
    "area": {"m² m1 sqm": 1, "ft² sqft": 0.09290304, "ha hectare": 1e4, "acre": 4046.8564224},
    "speed": {"km/h kph kmh": 1, "mph": 1.609344, "m/s": 3.6},
    "frequency": {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
}
_FAMILIES = [
    {names.split()[0]: size for names, size in sizes.items()} for sizes in _NAMED_SIZES.values()
]
MULTIPLIERS = _FAMILIES[list(_NAMED_SIZES).index(COUNT)]
_SYNONYMS = {
    name: names.split()[0]
    for names in (
        *(names for sizes in _NAMED_SIZES.values() for names in sizes),
        *("$ usd us$ dollar ＄", "€ eur euro", "£ gbp", "¥ jpy ￥ 円 yen", "₹ inr rs", "r$ brl"),
        "% percent pct",
    )
    for name in names.split()
}
_SYNONYMS |= dict.fromkeys(("st", "nd", "rd", "th"), "")  # 1st and 2nd are plain numbers


def unit_name(written: str) -> str:
    """One name for all spellings of a unit: "Kilos" is "kg", and "rooms" is "room"."""
    name = "million" if written == "M" else re.sub(r"[ .]", "", written).lower()
    singular = name if "/" in name else re.sub("(?<=.[^s])s$", "", name)
    return _SYNONYMS.get(name, _SYNONYMS.get(singular, singular))


def is_known(unit: str) -> bool:
    return unit in _SYNONYMS or is_currency(unit)


def is_currency(unit: str) -> bool:
    return re.fullmatch(CURRENCY, unit, re.IGNORECASE) is not None


def family_of(units: set[str]) -> dict[str, float] | None:
    """The sizes of a family that has all these units."""
    return next((sizes for sizes in _FAMILIES if units <= sizes.keys()), None)


def column_unit(counts: Mapping[str, int]) -> str:
    """The unit to convert a column to, given how many cells have each."""
    units = sorted(filter(None, counts), key=lambda unit: (-counts[unit], unit))
    if len(units) > 1 and family_of(set(units)) is MULTIPLIERS:
        return COUNT
    if family_of(set(units[:2])) not in (None, family_of(set(units[:1]))):
        return units[1]  # among hours, "m" is no metre
    if units and family_of({units[0]}) is MULTIPLIERS:
        return COUNT
    return units[0] if units else ""


def conversion(unit: str, target: str) -> float:
    """The factor from a cell's unit to its column's. A bare number is in the column's unit."""
    if unit == "%" and target in ("", "%"):
        return 0.01  # as a spreadsheet holds it
    if unit in ("", target) or (not target and is_currency(unit)):
        return 1.0
    if unit in MULTIPLIERS and (is_currency(target) or (not target and unit not in AMBIGUOUS)):
        return MULTIPLIERS[unit]
    if sizes := family_of({unit, target}):
        return sizes[unit] / sizes[target]
    if not target:
        raise ValueError("is not a number like the others, which have no unit. Remove the unit.")
    raise ValueError(f"has a unit that cannot be compared with the column's, {target!r}.")
