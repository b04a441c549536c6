"""Write report.html, a single file that embeds every table and image."""

import base64
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from orec_sim.reporting.plots.figures import FigureCollection
from orec_sim.reporting.plots.scalars import plot_scalars
from orec_sim.reporting.section import Section, SectionBuilder
from orec_sim.reporting.templating import TEMPLATE_DIRECTORY, load_template
from orec_sim.results.contents import SCENE_IMAGE_NAME, read_work_counters
from orec_sim.results.record import read_record
from orec_sim.utils.forking import map_in_forks
from orec_sim.utils.io.files import write_atomically

MANIFEST_NAME = ".report-files"  # lists the tables and plots that the last report wrote
_LINKED_NAMES = (
    *("summary.csv", "experiment.yaml", "best.yaml", "stages.csv", "instances.csv"),
    *("skipped.txt", "work.yaml", "events", "predictions", "episodes", "memories", "errors"),
    *("logs", "scalars"),
)


def build_sections(runs_by_builder: Mapping[SectionBuilder, pd.DataFrame]) -> list[Section]:
    """Call each section builder on its runs, and add its plots and a warning about failed runs."""
    sections: list[Section] = []
    for build_section, runs in runs_by_builder.items():
        figures = FigureCollection()
        section = build_section(runs, figures)
        plot_scalars(figures, runs, f"scalars_{len(sections) + 1}" if sections else "scalars")
        section.plots = figures.plots
        section.tables = [table for table in section.tables if table.rows]
        failures = runs[runs["error"].notna()]
        if len(failures):
            section.warnings.append(
                f"{len(failures)} of {len(runs)} runs failed, and are in no mean or plot. The "
                f"first is {failures['run'].iloc[0]}: {failures['error'].iloc[0]}"
            )
        sections.append(section)
    return sections


def write_report(
    output_directory: Path, runs_by_builder: Mapping[SectionBuilder, pd.DataFrame], pdf: bool
) -> Path:
    """Write report.html, and export each table to tables/ and each plot to plots/.

    Args:
        output_directory: Where to write the files.
        runs_by_builder: The summary rows for each section, by the function that builds it.
        pdf: Whether to export the plots as PDF as well as PNG.

    Returns:
        The path of report.html.
    """
    sections = build_sections(runs_by_builder)
    plot_formats = ("png", "pdf") if pdf else ("png",)
    plot_images = _write_exports(output_directory, sections, plot_formats)
    directories = list(
        dict.fromkeys(path for runs in runs_by_builder.values() for path in runs["folder"])
    )
    scene_files = (directory / SCENE_IMAGE_NAME for directory in directories)
    setting_names = sections[0].setting_names if len(sections) == 1 else None
    script = (TEMPLATE_DIRECTORY / "sorting.js").read_text("utf-8")
    page = load_template("report.html").render(
        name=output_directory.name,
        sections=sections,
        plot_images=plot_images,
        plot_formats=plot_formats,
        scene_image=next((file.read_bytes() for file in scene_files if file.is_file()), None),
        studies=_read_settings(directories, setting_names),
        notes=_read_notes(directories),
        links=_create_links(output_directory, directories),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    report_file = output_directory / "report.html"
    write_atomically(report_file, page)
    return report_file


def warm_up() -> None:
    """Load the template, the fonts and the encoder, so that `write_report` need not."""
    load_template("report.html")
    figures = FigureCollection()
    with figures.create_plot("sample", "Sample", size=(2, 2), notes=["A note"]) as axes:
        axes.plot([0, 1])
    figures.plots["sample"].encode(["png"])


def _write_exports(
    directory: Path, sections: Sequence[Section], plot_formats: Sequence[str]
) -> dict[str, bytes]:
    """Write every table and plot to its own files. Return each plot in the first format."""
    tables = [table for section in sections for table in section.list_tables()]
    plots = {name: plot for section in sections for name, plot in section.plots.items()}
    file_names = [f"tables/{table.name}.{suffix}" for table in tables for suffix in ("md", "tex")]
    file_names += [f"plots/{name}.{suffix}" for name in plots for suffix in plot_formats]
    _remove_stale_files(directory, file_names)
    for table in tables:
        write_atomically(directory / "tables" / f"{table.name}.md", table.to_markdown())
        write_atomically(directory / "tables" / f"{table.name}.tex", table.to_latex())
    encoded_plots = map_in_forks(lambda plot: plot.encode(plot_formats), list(plots.values()))
    plot_images = {}
    for name, encodings in zip(plots, encoded_plots, strict=True):
        plot_images[name] = encodings[0]
        for suffix, contents in zip(plot_formats, encodings, strict=True):
            write_atomically(directory / "plots" / f"{name}.{suffix}", contents)
    return plot_images


def _remove_stale_files(directory: Path, file_names: Sequence[str]) -> None:
    """Delete what the last report wrote and this one will not. Users' files are never listed."""
    manifest = directory / MANIFEST_NAME
    if manifest.is_file():
        stale_names = set(manifest.read_text("utf-8", "replace").splitlines()) - set(file_names)
        for path in (*directory.glob("tables/*"), *directory.glob("plots/*")):
            if path.relative_to(directory).as_posix() in stale_names:
                path.unlink()
    write_atomically(manifest, "".join(f"{name}\n" for name in file_names))


def _create_links(output_directory: Path, directories: Sequence[Path]) -> dict[str, str]:
    """Return URLs by link text. They are relative, so that the directory can be moved."""
    paths = [output_directory / name for name in ("summary.csv", "plots", "tables")]
    for directory in dict.fromkeys([output_directory, *directories]):
        paths += filter(Path.exists, (directory / name for name in _LINKED_NAMES))
    texts = [
        os.path.relpath(path, output_directory) + ("/" if path.is_dir() else "") for path in paths
    ]
    return {text: f"./{quote(text)}" for text in texts}


def _read_settings(
    directories: Iterable[Path], setting_names: Sequence[str] | None
) -> dict[str, dict[str, str]]:
    """Return each study's formatted settings, networks, versions and counters, by directory."""
    studies = {}
    for directory in directories:
        settings = read_record(directory)
        provenance = settings.pop("provenance")
        if setting_names is not None:
            settings = {key: value for key, value in settings.items() if key in setting_names}
        settings |= provenance.get("networks", {})
        settings |= {"versions": provenance["versions"], "work done": read_work_counters(directory)}
        name = str(directory) if directory.name in studies else directory.name
        studies[name] = {
            key: _format_value(value) for key, value in settings.items() if value != {}
        }
    return studies


def _read_notes(directories: Iterable[Path]) -> list[str]:
    """Return the distinct notes of the studies on their data."""
    records = (read_record(directory)["provenance"] for directory in directories)
    return list(dict.fromkeys(str(note) for record in records for note in record.get("notes", ())))


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {item}" for key, item in value.items())
    return "; ".join(map(_format_value, value)) if isinstance(value, list) else str(value)
