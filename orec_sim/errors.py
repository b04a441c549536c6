"""Errors that a user can fix. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable
from pathlib import Path


class OrecError(Exception):
    """The settings or the input are invalid. The message gives the cause."""


class StudyError(OrecError):
    """The scene or its data cannot be used, so every run would fail. The study stops."""


class StudyInterruptedError(StudyError):
    """The disk or the cluster has failed. The study can be resumed later."""

    @classmethod
    def from_os_error(cls, error: OSError, directory: Path) -> StudyInterruptedError:
        """Wrap `error`, naming its file, or `directory` if it names none."""
        return cls(f"{error.filename or directory}: {error.strerror or error}")


class BadView(OrecError):  # noqa: N818 (a released name)
    """One view cannot be used. A study skips such views if `skip_bad` is set."""

    def to_study_error(self) -> BadView:
        """Return an equivalent error that stops the study and mentions `skip_bad`."""
        return _FatalViewError(f"{self}. Set `skip_bad` to skip such views.")


class _FatalViewError(BadView, StudyError):
    pass


class WrongSettingError(BadView):
    """A view needs another setting or another command, and so most likely do all the others."""

    def to_study_error(self) -> BadView:
        """Return an equivalent error that stops the study. Skipping views would not help."""
        return _FatalViewError(str(self))


class ActionError(OrecError):
    """A robot's action is impossible, or it failed. The scene stays as the action left it."""


class InvalidAnswerError(OrecError):
    """An agent returned a value that is not a valid answer."""


class DescriptorError(OrecError):
    """A descriptor raised, or returned values invalid for its kind. Only its runs fail."""


class CorruptResultsError(OrecError):
    """A file in a results directory is corrupt or has been modified.

    Attributes:
        file: The path of that file.
        cause: What is wrong with it.
    """

    def __init__(self, file: Path, cause: str) -> None:
        super().__init__(f"{file}: {cause}")
        self.file = file
        self.cause = cause

    def __reduce__(self) -> tuple[type, tuple[Path, str]]:
        return type(self), (self.file, self.cause)


class OmittedConfigurationError(OrecError):
    """A results directory has runs of a configuration that the requested study lacks."""


class UndefinedPair(OrecError):  # noqa: N818 (a released name)
    """A distance or an agent is not defined for the kind of features it was given."""


def create_unknown_name_error(noun: str, name: str, valid_names: Iterable[str]) -> OrecError:
    """Create an error that suggests the closest match and lists the valid names.

    Args:
        noun: What `name` was meant to identify, such as "agent".
        name: The unknown name.
        valid_names: The accepted names, which are compared case-insensitively.
    """
    names_by_key = {valid_name.casefold(): valid_name for valid_name in valid_names}
    matches = difflib.get_close_matches(name.casefold(), names_by_key, n=1, cutoff=0.5)
    hint = f" Did you mean {names_by_key[matches[0]]!r}?" if matches else ""
    choices = ", ".join(names_by_key.values()) or "none"
    return OrecError(f"unknown {noun} {name!r}.{hint} Valid: {choices}.")
