"""Exported tables and plots are complete, up to date and legible in any writing system."""

# ruff: noqa: RUF001

import random
import re
import shutil
import subprocess
import warnings
from pathlib import Path

import pytest
from helpers.environment import skip_or_fail
from matplotlib.backends.backend_agg import FigureCanvasAgg

import orec_sim
from orec_sim.reporting.plots.figures import FigureCollection
from orec_sim.results.tables import Table

MULTILINGUAL_NAMES = [
    "杯子",
    "コップ",
    "컵",
    "किताब",
    "แก้ว",
    "কাপ",
    "கோப்பை",
    "ብርጭቆ",
    "كوب",
    "кружка",
    "🍎",
]
LABELS = [
    *MULTILINGUAL_NAMES,
    "α=0.5",
    "κούπα λ≥2 Mąka Þór naïve",
    r"a_b$|\input{x}%#&~^[x]*--'' !` \end{tabular}",
    "W" * 120,
    "knn:" + ",".join(f"setting_{number}=0.{number}" for number in range(20)),
    "很长的中文类别名称" * 5,
    "e\u0301 \u200b\x00\x7f\ud800 \U000e0001\u0378",
]


def compile_latex(tables, class_options="10pt"):
    """Return pdflatex's log and the text of the PDF."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        skip_or_fail("pdflatex or pdftotext is not installed")
    Path("tables.tex").write_text("".join(table.to_latex() for table in tables))
    Path("float.tex").write_text(tables[0].to_latex())
    Path("paper.tex").write_text(
        rf"\documentclass[{class_options}]{{article}}\begin{{document}}\input{{tables}}"
        r"\begin{table}\centering\input{float}\caption{x}\end{table}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    assert result.returncode == 0, result.stdout[-2000:]
    text = subprocess.check_output(["pdftotext", "-raw", "paper.pdf", "-"], text=True)
    return Path("paper.log").read_text(errors="replace"), text


@pytest.mark.parametrize("class_options", ["10pt", "11pt,a4paper", "12pt"])
def test_latex_tables_fit_page_and_keep_all_cells(class_options):
    rng = random.Random(0)
    alphabet = [chr(code) for code in (*range(32, 127), *range(0xA1, 0x180), *range(0x391, 0x3CA))]
    labels = LABELS + ["".join(rng.choices(alphabet, k=rng.randint(1, 40))) for _ in range(12)]
    labels += [character * 30 for character in map(chr, range(33, 127))]
    cell_ids = iter(range(100_000, 999_999))
    tables = [
        Table("runs", "Runs of α=0.5, knn", ["ordering", "gca"], [["0", "0.5"]], [["mean", "0.5"]]),
        Table(
            "differences",
            LABELS[-2],
            ["configuration", "baseline", *["final_accuracy", "p"] * 4, "stops"],
            [
                [
                    label,
                    labels[-index],
                    *[f"+{next(cell_ids)} (-0.012 to +0.345)", "< 0.001"] * 4,
                    label,
                ]
                for index, label in enumerate(labels[: len(LABELS) + 12])
            ],
            note=" ".join(LABELS),
        ),
        Table(
            "long",
            "t",
            ["category", "count"],
            [[f"{label} {label}", f"{next(cell_ids)}"] for label in labels],
        ),
        Table(
            "wide",
            "t",
            ["categories", *LABELS],
            [[str(row), *(f"{next(cell_ids)} ± 0.123" for _ in LABELS)] for row in range(3)],
        ),
    ]
    log, text = compile_latex(tables, class_options)
    assert not re.findall(r"Overfull.*|Missing character.*|Float too large.*", log)
    assert {str(cell_id) for cell_id in range(100_000, next(cell_ids))} <= set(
        re.findall(r"\d{6}", text)
    )
    assert "Runs of α=0.5, knn" in text
    assert all(name in text for name in ("杯子", "кружка", "किताब"))


@pytest.mark.parametrize("name", MULTILINGUAL_NAMES)
def test_plots_have_glyphs_for_every_script(name):
    figures = FigureCollection()
    with figures.create_plot("plot", "title") as axes:
        axes.set_xticks([0], [name])
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each missing glyph
        FigureCanvasAgg(figures.plots["plot"]).draw()


def test_extending_study_removes_stale_exports_and_keeps_user_files(data):
    settings = {"data": data, "features": "size", "orderings": 1, "workers": 0, "out": "out"}
    orec_sim.run(agent="knn", **settings)
    assert "knn" in Path("out/tables/runs.tex").read_text()
    Path("out/tables/mine.tex").write_text("mine")
    orec_sim.run(agent=["knn", "ncm"], **settings)
    linked_paths = set(
        re.findall(r'href="((?:tables|plots)/[^"]+)', Path("out/report.html").read_text())
    )
    paths = [*Path("out/tables").iterdir(), *Path("out/plots").iterdir()]
    assert {f"{path.parent.name}/{path.name}" for path in paths} - linked_paths == {
        "tables/mine.tex"
    }
