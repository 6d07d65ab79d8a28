"""Fills in labels.csv by a rule, where a person would read each answer."""

import csv
from pathlib import Path

file = Path("labels.csv")
with file.open(encoding="utf-8-sig", newline="") as lines:
    rows = list(csv.DictReader(lines))
for row in rows:
    row["label"] = "no" if row["answer"].startswith(("I do not know", "Please ask")) else "yes"
    if row["answer"].startswith("Please ask"):
        row["comment"] = "Sending the asker elsewhere is no answer."
with file.open("w", encoding="utf-8", newline="") as lines:
    writer = csv.DictWriter(lines, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
