"""The serve command."""

import sys
import warnings

from nearbayes.cli.terminal import progress, say
from nearbayes.server.listening import listen, run

# A small request gives up the GIL at each of its kernels, and each time waits this long for a
# large request's thread to give it back. Python's own setting is 5 ms.
_SWITCH_SECONDS = 0.0002


def serve(path: str, host: str, port: int, token_file: str | None, embed: str | None) -> None:
    with listen(host, port, token_file) as listener:
        from nearbayes.cli.paths import open_model
        from nearbayes.server.service.model_file import ModelFile
        from nearbayes.server.service.routes import make_service

        with progress(), warnings.catch_warnings(action="ignore"):
            file = ModelFile(path, lambda path: open_model(path, embed), say)
        sys.setswitchinterval(_SWITCH_SECONDS)
        app = make_service(file, listener.token)
        run(app, listener, lambda url: say(f"Serving {path} at {url} (Ctrl-C stops it)."))
