"""JSON in and out. Every failure is answered with `{"error": message}`."""

import json
from collections.abc import Mapping
from typing import Any

from starlette.responses import JSONResponse

from nearbayes.auto.results.result import to_json
from nearbayes.errors import InputError

_ENCODER = json.JSONEncoder(allow_nan=False, separators=(",", ":"), default=to_json)


class JsonResponse(JSONResponse):
    """Takes results and arrays too. It writes ASCII, which can spell even a lone surrogate."""

    def render(self, content: Any) -> bytes:
        try:
            return self._encode(content).encode()
        except ValueError:  # NaN or infinity, which become null
            return self._encode(to_json(content)).encode()

    def _encode(self, content: Any) -> str:
        return _ENCODER.encode(content)


class LongJsonResponse(JsonResponse):
    """For a worker thread. The faster encoder would hold the GIL from start to end."""

    def _encode(self, content: Any) -> str:
        return "".join(_ENCODER.iterencode(content))


def error_response(
    status: int, message: str, headers: Mapping[str, str] | None = None
) -> JsonResponse:
    return JsonResponse({"error": message}, status, headers)


def parse_json(body: bytes) -> Any:
    """A request's body, whatever content type it claims."""
    try:
        return json.loads(body)
    except RecursionError as error:
        raise InputError("The body is nested too deeply. Send flat rows.") from error
    except UnicodeDecodeError as error:
        raise InputError("The body is not UTF-8. Send JSON in that encoding.") from error
    except json.JSONDecodeError as error:
        raise InputError(f"The body is not valid JSON. {error}.") from error
    except ValueError as error:
        raise InputError("The body has a number of thousands of digits. Quote it.") from error
