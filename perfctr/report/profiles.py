"""A GPU profile as a table."""

from perfctr.insight.roofline.profile import FIGURES, Profile
from perfctr.model.value import Value
from perfctr.report.grid import grid
from perfctr.report.text import amount, printable


def render(profile: Profile) -> str:
    rows = [
        [label, amount(Value(profile.figures.get(key), unit))]
        for key, (label, unit, _) in FIGURES.items()
    ]
    return f"{printable(profile.name)}, {profile.source}\n{grid(['Figure', 'Value'], *rows)}\n"
