"""The report as headless Chromium lays it out, on screens and on paper."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html import escape

import pandas as pd
import pytest

import spark_eval as se
from spark_eval.evaluation.schemas import GAINS
from spark_eval.statistics.curves import SHARES_OVERALL
from tests.decisions.built import place
from tests.views.examples import ODD_NAMES, binary, chosen, crowd, findings, history, multiclass, parsed, text
from tests.views.test_over_time import unhealthy

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

LAPTOP, PHONE, HEIGHT = 1280, 390, 720
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# The report allows no script, so an outer page holds each one in a frame and measures it.
MEASURE = """
const box = (element) => element.getBoundingClientRect();
const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
  && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 4;

function measure(page, name) {
  const all = (selector, within = page) => [...within.querySelectorAll(selector)];
  const cut = [], collisions = [];
  for (const svg of all("svg")) {
    const frame = box(svg), texts = all("text", svg);
    texts.forEach((label, at) => {
      const own = box(label);
      if (own.left < frame.left - 1 || own.right > frame.right + 1 || own.top < frame.top - 1
          || own.bottom > frame.bottom + 1) cut.push(label.textContent);
      for (const other of texts.slice(at + 1))
        if (overlap(own, box(other))) collisions.push([label.textContent, other.textContent]);
    });
  }
  return {
    cut, collisions,
    figures: all("svg").filter((svg) => box(svg).height > 50).length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scrolling: all(".se-wide").filter((wide) => wide.scrollWidth > wide.clientWidth + 1).length,
    cardsEnd: box(page.querySelector(name.startsWith("health") ? "table" : ".se-cards")).bottom,
    reasonsEnd: box(page.querySelector("table")).bottom,
    headline: page.querySelector("h1").innerText,
    scripts: page.scripts.length,
    requests: page.defaultView.performance.getEntriesByType("resource").length,
  };
}
onload = () => {
  const found = [...document.querySelectorAll("iframe")]
    .map((f) => [f.name, measure(f.contentDocument, f.name)]);
  document.body.textContent = JSON.stringify(Object.fromEntries(found));
};
"""


def chromium(folder, *arguments):
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder / 'profile'}", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=180).stdout


def signed_off():
    """With a title, a confirmation, gains and a gap between groups."""
    result = binary()
    points = {"share": SHARES_OVERALL, "lowest_score": 1 - SHARES_OVERALL, "rows": 1000 * SHARES_OVERALL}
    points["positives"] = 100 * SHARES_OVERALL**0.4
    rows = pd.DataFrame(points).to_dict("records")
    gains = GAINS.from_rows(
        {"model": model, **place("dev"), **row} for model in result.settings.models for row in rows
    )
    result = replace(result, frames={**result.frames, "gains": gains})
    limits = ["f1 >= 0.75", "gap of f1 across city <= 0.3"]
    choice = se.select(result, maximize="f1", subject_to=limits, dataset="dev", confirm_on="test")
    return se.report(result, choice, title="Card fraud", description="For the risk committee.")


@pytest.fixture(scope="module")
def reports():
    odd, many = binary(*ODD_NAMES[2::-1], column=ODD_NAMES[3]), crowd(slices=100)
    usual = binary()
    extras = {"diagnosis": se.diagnose(usual, "f1", model="new"), "history": history(usual, 30)}
    found = findings("carrier = B", " and ".join(f"{name} >= 0.5" for name in ODD_NAMES))
    return {
        "usual": se.report(usual, chosen(usual), **extras),
        "found": se.report(usual, chosen(usual), findings=found),
        "odd": se.report(odd, chosen(odd, limit=100)),
        "no winner": se.report(usual, chosen(usual, limit=1)),
        "crowd": se.report(many, se.select(many, maximize="f1", subject_to="f1 > 0.7 for each store")),
        "signed": signed_off(),
        "health": se.report(unhealthy()),
        "classes": se.report(multiclass([f"product {at}" for at in range(100)], ["a", "b"])),
    }


@pytest.fixture(scope="module")
def measured(reports, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    frames = [
        f'<iframe name="{name} {width}" width="{width}" height="{HEIGHT}" srcdoc="{escape(html)}"></iframe>'
        for name, html in reports.items()
        for width in (LAPTOP, PHONE)
    ]
    page = folder / "frames.html"
    page.write_text(
        f'<!DOCTYPE html><meta charset="utf-8"><script>{MEASURE}</script>{"".join(frames)}', "utf-8"
    )
    found = json.loads(text(parsed(chromium(folder, "--dump-dom", page.as_uri())).find(".//body")))
    assert len(found) == len(frames)
    return found


def test_the_decision_is_on_the_first_screen(measured, reports):
    for name in reports:
        assert measured[f"{name} {LAPTOP}"]["cardsEnd"] < HEIGHT, name
    for name in ("usual", "no winner", "signed"):
        assert measured[f"{name} {LAPTOP}"]["reasonsEnd"] < HEIGHT, name


def test_nothing_runs_or_loads_and_names_show_as_typed(measured):
    assert measured[f"odd {LAPTOP}"]["headline"] == f"Ship {ODD_NAMES[0]}"
    assert {(found["scripts"], found["requests"]) for found in measured.values()} == {(0, 0)}


def test_no_text_of_a_figure_is_cut_off_or_covered(measured):
    for name, found in measured.items():
        assert found["figures"] >= 2, name
        assert (found["cut"], found["collisions"]) == ([], []), name


def test_the_page_never_scrolls_sideways_and_its_parts_only_on_a_phone(measured):
    for name, found in measured.items():
        assert found["overflow"] == 0, name
        assert found["scrolling"] == 0 or name.endswith(str(PHONE)), name


def test_it_prints_on_a_few_pages(reports, tmp_path):
    page, pdf = tmp_path / "report.html", tmp_path / "report.pdf"
    page.write_text(reports["usual"], encoding="utf-8")
    chromium(tmp_path, f"--print-to-pdf={pdf}", page.as_uri())
    assert 2 <= len(re.findall(rb"/Type /Page\b", pdf.read_bytes())) <= 4
