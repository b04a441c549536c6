"""Settings files, with errors that name the file, the key and the cause."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import pydantic
import yaml

from orec_sim.errors import OrecError
from orec_sim.utils.names import match_name

_MAX_FILE_BYTES = 1 << 20


class Settings(pydantic.BaseModel):
    """This base class validates immutable settings with case-insensitive keys.

    Raises:
        OrecError: A setting is unknown, repeated or invalid.
    """

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, **values: Any) -> None:
        fields = type(self).model_fields
        values_by_field = {
            match_name(key, fields, "setting"): value for key, value in values.items()
        }
        if len(values_by_field) < len(values):
            raise OrecError(f"a setting is given twice, in two spellings: {', '.join(values)}")
        try:
            super().__init__(**values_by_field)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            prefix = f"{first['loc'][0]}: " if first["loc"] else ""
            received = f", not {first['input']!r}" if reason.startswith("Input") else ""
            raise OrecError(f"{prefix}{reason}{received}") from None

    @classmethod
    def from_values(cls, values: Mapping[str, Any], source: Path) -> Self:
        """Validate `values`, and name their `source` file in any `OrecError`."""
        try:
            return cls(**values)
        except OrecError as error:
            raise OrecError(f"{source}: {error}") from None


class _StrictLoader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # a few nested aliases can expand to gigabytes
            raise yaml.YAMLError("aliases (*name) are not supported")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [str(key.value) for key, _ in node.value]
        if len(set(keys)) < len(keys):  # PyYAML would silently keep the last
            repeated = next(key for key in keys if keys.count(key) > 1)
            raise yaml.YAMLError(f"{repeated!r} is given twice; for several values write [a, b]")
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a file that holds one YAML mapping, without aliases or repeated keys.

    Raises:
        OrecError: The file is unreadable, exceeds 1 MiB, or is not such a mapping.
    """
    try:
        size = path.stat().st_size
        if size > _MAX_FILE_BYTES:
            raise OrecError(f"{path}: a settings file may be 1 MiB at most, not {size:,} bytes")
        with path.open("rb") as file:
            # ROS's tools end a message with `---`, which starts an empty document.
            documents = [item for item in yaml.load_all(file, _StrictLoader) if item is not None]
        if len(documents) > 1:
            raise yaml.YAMLError("it holds several documents; keep one")
    except OSError as error:
        raise OrecError(f"{path}: {error.strerror}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise OrecError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not documents or not isinstance(documents[0], dict):
        raise OrecError(f"{path}: expected lines of the form `key: value`")
    return {str(key): value for key, value in documents[0].items()}
