"""How long the report takes to become usable in Chromium, with 10,000 samples against 100.

Each sample has an answer of 60 words and five passages of 150, all different.
"""

import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

_REPEATS = 9
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# By what a reader waits for: its address, and the element that shows that it is there.
_GOALS = {
    "the summary": ("view=summary", "[aria-current]"),
    "the table of samples": ("view=samples", "#samples tbody a"),
    "the worst sample, opened": ("view=samples&sample={worst}", "dialog[open] .passages p"),
    "the best sample, opened": ("view=samples&sample={best}", "dialog[open] .passages p"),
    "a search of all answers": ("view=samples&search=needle", "#samples tbody a"),
}
_WATCH = """selector => window.shown = new Promise((resolve) => {
  const look = () => document.querySelector(selector)
    ? requestAnimationFrame(() => setTimeout(() => resolve(performance.now())))
    : setTimeout(look, 1);
  look();
})"""


def report_of(folder: Path, count: int) -> Path:
    pick = random.Random(0)
    words = [pick.randbytes(3).hex() for _ in range(5000)]

    def text(length: int) -> str:
        return " ".join(pick.choices(words, k=length))

    with (folder / "log.jsonl").open("w") as file:
        for number in range(count):
            answer = text(60) + " needle" * (number == count // 2)
            reference = {0: "none", count - 1: answer}.get(number, answer[:150])
            passages = [{"id": f"{number}-{rank}", "text": text(150)} for rank in range(5)]
            row = {"id": f"q{number}", "query": text(10), "answer": answer, "passages": passages}
            labels = {"references": [reference], "metadata": {"team": number % 8}}
            file.write(json.dumps(row | labels) + "\n")
    task = {"dataset": {"format": "samples", "path": "log.jsonl"}, "metrics": ["token_f1", "rouge"]}
    (folder / "job.yml").write_text(json.dumps({"tasks": {"log": task}}))
    command = ["-m", "harness", "run_eval", "--run_config", "job.yml", "--output_dir", str(count)]
    subprocess.run([sys.executable, *command], cwd=folder, check=True, capture_output=True)
    return folder / str(count) / "report.html"


def milliseconds(browser: Browser, address: str, selector: str) -> float:
    """From the start of loading to the first frame that has the element."""
    page = browser.new_page()
    page.add_init_script(f"({_WATCH})({json.dumps(selector)})")
    page.goto(address)
    taken = float(page.evaluate("window.shown"))
    page.close()
    return taken


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        reports = {count: report_of(Path(folder), count) for count in (100, 10_000)}
        print(", ".join(f"{path.stat().st_size / 1e6:.1f} MB" for path in reports.values()))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        for goal, (state, selector) in _GOALS.items():
            addresses = [
                f"{path.as_uri()}#{state.format(worst='q0', best=f'q{count - 1}')}"
                for count, path in reports.items()
            ]
            times = [
                [milliseconds(browser, own, selector) for own in addresses] for _ in range(_REPEATS)
            ]
            small, large = map(statistics.median, zip(*times, strict=True))
            print(f"{goal}: {small:.0f} ms and {large:.0f} ms, {large / small:.1f} times")


if __name__ == "__main__":
    main()
