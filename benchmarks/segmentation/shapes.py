"""Random packages and containers, each modelled in the orientation in which it rests."""

from dataclasses import replace

import numpy as np

from orec_sim.scenes.objects import paint
from orec_sim.scenes.objects.model import Model, Submesh
from orec_sim.scenes.objects.modelling import (
    create_box_surface,
    revolve_profile,
    rotation_from_degrees,
)


def sample_box(rng):
    """Sample a printed or plain box, lying or standing."""
    size = np.exp(rng.uniform(*np.log([(0.025, 0.055, 0.09), (0.1, 0.23, 0.33)])))
    size *= 1.6 if rng.random() < 0.06 else 1
    size = np.sort(size)[::-1] if rng.random() < 0.4 else rng.permutation(size)
    vertices, faces, uv = create_box_surface(size[None])
    sample_texture = _create_texture_sampler(rng)
    submeshes = [
        Submesh(vertices=vertices, faces=side, uv=uv[side], texture=sample_texture())
        for side in faces.reshape(6, 2, 3)
    ]
    return Model(submeshes, upright_probability=1, category="box")


def sample_cylinder(rng):
    """Sample a can, a tube or a flat tin, whose lid may be recessed or overhang."""
    radius = np.exp(rng.uniform(np.log(2.3), np.log(10)))  # centimetres
    height = rng.uniform(4, 26 if radius < 5 else 12)
    lid_radius = radius + rng.choice([0, 0, 0.2])
    lid_z = height - rng.choice([0, 0, 0.5])
    profiles = [
        [(0, 0), (radius, 0)],
        [(radius, 0), (radius, height - 1)],
        [(lid_radius, height - 1), (lid_radius, height), (radius - 0.3, height)],
        [(radius - 0.3, height), (radius - 0.3, lid_z - 0.01), (0, lid_z)],
    ]
    sample_texture = _create_texture_sampler(rng)
    textures = [sample_texture(), sample_texture()]
    submeshes = [
        _revolve(profile, textures[index == 1], smooth=0) for index, profile in enumerate(profiles)
    ]
    model = Model(submeshes, upright_probability=1, category="cylinder")
    return transform_model(model, (90, 0, 0)) if rng.random() < 0.25 else model


def sample_container(rng):
    """Sample an open cup, pot or bowl, with up to two grips, and sometimes upside down."""
    radius = rng.uniform(3.3, 11)  # centimetres
    height = rng.uniform(5, 12)
    base_radius = radius * rng.choice([rng.uniform(0.35, 0.6), rng.uniform(0.8, 1)])
    middle_radius = base_radius + rng.uniform(0.5, 0.95) * (radius - base_radius)
    profile = [(0, 0), (base_radius, 0), (base_radius, 0.1), (middle_radius, height / 2)]
    texture = _create_texture_sampler(rng, plain_probability=0.7)()
    submeshes = [_revolve([*profile, (radius, height)], texture, wall=rng.uniform(0.2, 0.5))]
    if rng.random() < 0.3:
        vertices, faces, uv = create_box_surface(np.array([[0.025, 0.006 * radius, 0.01]]))
        for sign in (-1, 1):
            offset = np.array([sign * (radius + 1), 0, height - 1.5]) / 100
            submeshes.append(Submesh(vertices + offset, faces, uv[faces], texture))
    model = Model(submeshes, upright_probability=1, category="container")
    if rng.random() < 0.2:
        return replace(transform_model(model, (180, 0, 0)), category="cylinder")
    return model


def transform_model(model, degrees=(0, 0, 0), factors=1):
    """Return `model` scaled by `factors` along its axes, and then rotated by `degrees`."""
    matrix = rotation_from_degrees(np.array(degrees)) * factors
    submeshes = [mesh._replace(vertices=mesh.vertices @ matrix.T) for mesh in model.submeshes]
    return replace(model, submeshes=submeshes)


def _revolve(profile, texture, **options):
    vertices, faces, uv = revolve_profile(np.array(profile, float), **options)
    return Submesh(vertices=vertices / 100, faces=faces, uv=uv[faces], texture=texture)


def _create_texture_sampler(rng, plain_probability=0.15):
    """Return a function that samples the faces of one package from a few shared colours."""
    colors = [paint.sample_palette_color(name, rng) for name in ("any", "any", "white")]
    is_plain = rng.random() < plain_probability

    def sample_texture():
        if is_plain:
            return paint.generate_texture("plain", colors[0], colors[0], rng)
        base, accent = rng.choice(colors, 2, replace=False, p=(0.6, 0.2, 0.2))
        return paint.generate_texture("print", base, accent, rng)

    return sample_texture
