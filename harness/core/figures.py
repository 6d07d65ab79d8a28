"""Numbers as people read them, the same in tables, gates and the report."""

from collections.abc import Callable, Sequence


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:z.4f}" if abs(value) < 100 else f"{value:,.1f}"


def signed(value: float | None) -> str:
    return f"+{figure(value)}" if value and value > 0 else figure(value)


def interval(ends: Sequence[float] | None, number: Callable[[float], str] = figure) -> str:
    return " to ".join(map(number, ends)) if ends else "no interval"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def roughly(count: int) -> str:
    """An estimate, to two digits."""
    return f"{float(f'{count:.2g}'):,.0f}"


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return "<$0.0001" if 0 < cost < 0.0001 else f"${cost:,.{4 if 0 < cost < 1 else 2}f}"
