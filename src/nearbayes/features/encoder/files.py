"""The files of a pretrained encoder, in a folder or at one revision of a Hugging Face model."""

import json
from pathlib import Path
from typing import Any, cast

from nearbayes.errors import InputError, import_extra
from nearbayes.runtime.forks import cached_property

RELOCATE = "give its new folder or name with set_params(embed=...) or --embed"


def parse_location(location: str) -> tuple[str, str | None]:
    """A folder's absolute path, or the name and any revision in `owner/model@revision`."""
    path = Path(location).expanduser()
    if path.is_dir() or path.is_absolute() or location.startswith("."):
        return str(path.resolve()), None
    name, _, revision = location.partition("@")
    return name, revision or None


class EncoderFiles:
    """Finds files by their paths within the model.

    The first file that comes from the hub sets `revision` to its commit, so that all the others
    come from that commit too. With no revision given, a copy in the hub's cache serves.
    """

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.revision = name, revision
        self._is_folder = Path(name).is_absolute()
        if self._is_folder and not Path(name).is_dir():
            raise InputError(f"There is no encoder's folder at {name}. If it moved, {RELOCATE}.")

    def required(self, *files: str) -> str:
        """The first of these files that the model has."""
        for file in files:
            if self.find(file):
                return file
        raise InputError(
            f"The encoder {self.name} has no {' or '.join(files)}. Use a model with an ONNX "
            "export, such as Xenova/all-MiniLM-L6-v2."
        )

    def path(self, file: str) -> Path:
        return cast(Path, self.find(self.required(file)))

    def settings(self, file: str) -> Any:
        """The content of a JSON file, which is empty if the model has no such file."""
        path = self.find(file)
        try:
            return json.loads(path.read_bytes()) if path else {}
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {file} of the encoder {self.name}: {error}") from error

    def find(self, file: str) -> Path | None:
        """The file on this machine, or None if the model is known not to have it."""
        if Path(file).is_absolute() or ".." in Path(file).parts:
            raise InputError(f"The encoder {self.name} refers to {file}, which is outside it.")
        if self._is_folder:
            return path if (path := Path(self.name, file)).is_file() else None
        hub = import_extra("huggingface_hub", "embed")
        try:
            found = hub.try_to_load_from_cache(self.name, file, revision=self.revision)
            found = found or hub.hf_hub_download(self.name, file, revision=self.revision)
        except hub.errors.RemoteEntryNotFoundError:
            return None
        except Exception as error:  # the client also lets its HTTP library's errors through
            # Some mirrors answer 403 for an absent file. Their list of files still tells.
            is_refused = isinstance(error.__cause__, hub.errors.HfHubHTTPError)
            if is_refused and self._listed is not None and file not in self._listed:
                return None
            raise self._download_error(file, error) from error
        if not isinstance(found, str):  # the cache remembers a 404
            return None
        self.revision = Path(found).parents[file.count("/")].name  # .../snapshots/<commit>/<file>
        return Path(found)

    @cached_property
    def _listed(self) -> list[str] | None:
        hub = import_extra("huggingface_hub", "embed")
        try:
            return hub.HfApi().list_repo_files(self.name, revision=self.revision)
        except Exception:  # the caller reports the failed download
            return None

    def _download_error(self, file: str, error: Exception) -> InputError:
        errors = import_extra("huggingface_hub", "embed").errors
        if isinstance(error, errors.RevisionNotFoundError):
            cause = f"the hub has no revision {self.revision} of it. If it moved, {RELOCATE}"
        elif isinstance(error, errors.GatedRepoError):
            cause = "it is gated. Accept its terms on the hub, and set HF_TOKEN"
        elif isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
            cause = "it is neither a folder nor a model on the hub. Check the name"
        else:
            reason = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
            cause = f"the download failed ({reason}). Check the connection, and try again"
        return InputError(f"Cannot get {file} of the encoder {self.name}: {cause}.")
