"""The figures of a comparison: every sample, and from them the medians and ratios."""

from collections import defaultdict
from statistics import median
from typing import Any

from measure import markdown, progress


class Figures:
    def __init__(self, ours: str, other: str) -> None:
        self.sides = ours, other
        self.samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, name: str, side: str, value: float) -> None:
        self.samples[name][side].append(value)
        progress(f"  {name}: {side} {_number(value)}")

    def median(self, name: str, side: str) -> float:
        return median(self.samples[name][side])

    def rows(self) -> list[dict[str, Any]]:
        rows = []
        for name, samples in self.samples.items():
            medians = {side: median(values) for side, values in samples.items()}
            ours, other = (medians.get(side) for side in self.sides)
            ratio = ours / other if ours is not None and other else None
            rows.append({"figure": name, "medians": medians, "ratio": ratio, "samples": samples})
        return rows

    def table(self) -> str:
        cells = [
            [
                row["figure"],
                *(_cell(row["samples"].get(side, [])) for side in self.sides),
                "" if row["ratio"] is None else f"{row['ratio']:.2f}",
            ]
            for row in self.rows()
        ]
        return markdown(["Median (least to most)", *self.sides, "Ratio"], cells)


def _cell(values: list[float]) -> str:
    if not values:
        return ""
    spread = f" ({_number(min(values))} to {_number(max(values))})" if min(values) < max(values) else ""
    return _number(median(values)) + spread


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}"
