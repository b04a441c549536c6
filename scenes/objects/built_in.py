"""The built-in catalogues: household objects generated from the YAML in catalogue/ and a seed.

The specification of a category has these keys. All lengths are in centimetres.

    upright   the probability that the object is dropped as modelled (default 0.7)
    stretch   false if the height must not vary independently, other than through `vary`
    roughness of its surfaces, from 0 to 1 (default 0.45); steel, glass and wood have their own
    vary      name: [low, high]; a variable for expressions, sampled per instance
    colors    name: choice|choice, from `paint.PALETTE`; a, b and c default to "any"
    parts     a list of submeshes, each with one primitive (lathe, sweep, ball or box), the
              parameters of that primitive in `modelling`, and:
        paint    "pattern|pattern base accent", or one colour
        turn     a rotation in degrees about x, y and z
        at       a translation, applied after the rotation
        copies   the number of copies; in expressions, `i` is the index of the copy
        when     an expression; the submesh is omitted if it is false
        lumpy    the amplitude for `modelling.perturb_vertices`

Rows are separated by commas and their values by spaces, so an expression contains neither.
"""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import yaml

from orec_sim.contracts import Array
from orec_sim.utils.names import match_name
from orec_sim.utils.seeds import compute_digest, create_rng

from . import modelling, paint
from .model import DEFAULT_UPRIGHT_PROBABILITY, Model, Submesh
from .textures import Finish

CatalogueName = Literal["default", "washington"]
_PRIMITIVES: dict[str, Callable[..., modelling.Surface]] = {
    "lathe": modelling.revolve_profile,
    "sweep": modelling.sweep_section,
    "ball": modelling.create_ellipsoid,
    "box": modelling.create_box_surface,
}
_COMMON_KEYS = ("paint", "turn", "at", "copies", "when", "lumpy")
_DEFAULT_ROUGHNESS = 0.45
_FINISHES = {
    "steel": Finish(roughness=0.4, metallic=0.6),
    "glass": Finish(roughness=0.2, transparency=0.55),
    "wood": Finish(roughness=0.6),
}
_MAX_LOG_SCALE = 0.15  # of an instance's overall size, and separately of its height


class _Paint(NamedTuple):
    color: Array  # (3,) RGB from 0 to 255
    finish: Finish


class Catalogue:
    """A `Library` of procedurally generated models.

    Args:
        seed: Determines the shapes and colours of all instances.
        instance_count: The number of instances per category.
        name: One of `CatalogueName`.
    """

    def __init__(self, seed: int, instance_count: int, name: str = "default") -> None:
        self._seed = seed
        self._instance_count = instance_count
        self._specs = _load_specs(match_name(name, get_args(CatalogueName), "catalogue"))
        self.instances = {
            category: [f"{category}_{index + 1}" for index in range(instance_count)]
            for category in self._specs
        }
        self.fingerprint = compute_digest(str(self._specs))
        self.notes: list[str] = []

    def load_model(self, category: str, instance: int) -> Model:
        """Generate the model with the zero-based index `instance` in `category`."""
        spec = self._specs[category]
        rng = create_rng(self._seed, "object", category, instance)
        variables = {}
        for name, (low, high) in spec["vary"].items():
            # Sampling is stratified, so that the instances of a category span the whole range.
            strata = _shuffle_strata(self._seed, category, name, self._instance_count)
            offset = strata[instance] + rng.random()
            variables[name] = low + (high - low) * offset / self._instance_count
        color_choices = dict.fromkeys("abc", "any") | spec.get("colors", {})

        default_finish = Finish(roughness=spec.get("roughness", _DEFAULT_ROUGHNESS))

        @functools.cache
        def get_paint(name: str) -> _Paint:
            palette_name = paint.choose_name(color_choices.get(name, name).split("|"), rng)
            color = paint.sample_palette_color(palette_name, rng)
            return _Paint(color=color, finish=_FINISHES.get(palette_name, default_finish))

        submeshes = [
            submesh
            for submesh_spec in spec["parts"]
            for submesh in _create_submeshes(submesh_spec, variables, get_paint, rng)
        ]
        scale, height_scale = np.exp(rng.uniform(-_MAX_LOG_SCALE, _MAX_LOG_SCALE, 2))
        z_scale = scale * height_scale if spec.get("stretch", True) else scale
        scales = np.array([scale, scale, z_scale], np.float32)
        return Model(
            [submesh._replace(vertices=submesh.vertices * scales) for submesh in submeshes],
            upright_probability=spec.get("upright", DEFAULT_UPRIGHT_PROBABILITY),
        )


@functools.lru_cache(maxsize=1024)
def _shuffle_strata(seed: int, category: str, variable: str, count: int) -> Array:
    return create_rng(seed, "range", category, variable).permutation(count)


@functools.cache
def _load_specs(catalogue: str) -> dict[str, dict[str, Any]]:
    """Load the specifications by category. A string refers to one of the default catalogue."""
    directory = Path(__file__).with_name("catalogue")
    if catalogue != "default":
        directory /= catalogue
    specs: dict[str, Any] = {}
    for path in directory.glob("*.yaml"):
        specs |= yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return {
        category: _load_specs("default")[spec] if isinstance(spec, str) else spec
        for category, spec in sorted(specs.items())
    }


def _create_submeshes(
    spec: dict[str, Any],
    variables: dict[str, float],
    get_paint: Callable[[str], _Paint],
    rng: np.random.Generator,
) -> Iterator[Submesh]:
    if not _evaluate_expression(spec.get("when", 1), variables):
        return
    words = spec["paint"].split()
    patterns, base, accent = words if len(words) == 3 else ("plain", words[0], words[0])
    pattern = paint.choose_name(patterns.split("|"), rng)
    color, finish = get_paint(base)
    texture = paint.generate_texture(pattern, color, get_paint(accent).color, rng)
    if pattern in ("label", "print"):  # The vessel is wrapped or filled.
        finish = finish._replace(transparency=0.0)
    primitive = next(key for key in spec if key in _PRIMITIVES)
    for copy_index in range(int(_evaluate_expression(spec.get("copies", 1), variables))):
        scope = variables | {"i": copy_index}
        parameters = {
            key: _evaluate_expression(expression, scope)
            for key, expression in spec.items()
            if key not in (primitive, *_COMMON_KEYS)
        }
        rows = _evaluate_rows(spec[primitive], scope)
        vertices, faces, uv = _PRIMITIVES[primitive](rows, **parameters)
        if "lumpy" in spec:
            vertices = modelling.perturb_vertices(vertices, spec["lumpy"], rng)
        if "turn" in spec:
            vertices = (
                vertices @ modelling.rotation_from_degrees(_evaluate_rows(spec["turn"], scope)[0]).T
            )
        vertices = vertices + _evaluate_rows(spec.get("at", "0 0 0"), scope)
        yield Submesh(
            vertices=(vertices / 100).astype(np.float32),
            faces=faces,
            uv=uv.astype(np.float32).take(faces, axis=0),
            texture=texture,
            finish=finish,
        )


def _evaluate_rows(text: object, scope: dict[str, float]) -> Array:
    rows = [row.split() for row in str(text).split(",")]
    return np.array([[_evaluate_expression(word, scope) for word in row] for row in rows], float)


def _evaluate_expression(expression: object, scope: dict[str, float]) -> Any:
    # Only the specifications that are shipped in catalogue/ are evaluated.
    return eval(_compile_expression(str(expression)), {"__builtins__": {}}, scope)


@functools.cache
def _compile_expression(expression: str) -> CodeType:
    return compile(expression, "<catalogue>", "eval")
