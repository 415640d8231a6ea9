"""What a column's name suggests about its cells."""

import re

IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(row.?(id|no|num|number|names?)?|index|idx|unnamed.*|#|)$)"
    r"|[a-z]I[dD]$"
)
TEXT = re.compile(r"(?i)^(text|message|body|sentence|review|comment|description)s?$")
TIME = re.compile(r"(?i)time|date|epoch|created|updated|_at$|^ts$")
DATE = re.compile(r"(?i)stamp|(?<!candi)(?<!up)date|created|updated|_at$")
BIRTH = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])")

_QUANTITIES = (
    "age amount area balance budget charge cost count distance duration earning fare fee height "
    "income length mass mileage pay population price profit quantity rent revenue salary sale "
    "score size spend total value volume wage weight"
)
_SERIALS = "code id invoice key no nr num number ref reference seq sequence serial ticket"


def means_quantity(name: str) -> bool:
    """True of salary, lifetime_value and SalePrice, but not of price_date or sale_id."""
    words = _words(name)
    measures = any(word.removesuffix("s") in _QUANTITIES.split() for word in words)
    return measures and not means_serial(name) and not DATE.search(name) and words[-1] != "time"


def means_serial(name: str) -> bool:
    """True of invoice_no and OrderNumber."""
    return any(word in _SERIALS.split() for word in _words(name)[-1:])


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
