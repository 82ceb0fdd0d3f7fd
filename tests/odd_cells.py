"""A history with columns of every kind, odd cells for each of them, and random rules over them."""

import datetime as dt
import warnings
from functools import cache

import numpy as np
import polars as pl
from scipy.special import expit

from onesided import Greedy, Notice, PointsScorecard

HISTORY = {
    "job": ["cook", "Self  employed", "Bäcker", "İthalat", "Straße 1", "Врач", "किसान", "O'Neil\\", "n/a", ".", None],
    "home": ["cook", "Bäcker", "NORTH", "south.", "7", None],
    "branch": ["007", "012", "30", "1e5", "2,50", "true", "x1"],
    "app": ["1.1", "1.10", "02", "beta"],
    "card": ["tok_4fGh2", "tok_4Fgh2", "tok_4fgh2", "1234567890123456789"],
    "zip": ["00123", "04500", "99000"],
    "use": [1, 2, 7, None],
    "a": [0.0, 0.35, 1.0, 2.5, -3.0, 0.001234, 700.0, -9.0, None],
    "b": [0.0, 1.0, 2.0, 5.0, 0.35, None],
    "owner": [True, False, None],
    "since": [dt.date(2020, 1, 1), dt.date(2023, 12, 1), dt.date(2024, 2, 29), None],
    "blank": [None],
}
_ODD_NUMBERS = ["", " ", " 2.5 ", "+1", "1e0", ".35", "5.", "007", "-0", "NaN", "n/a", "null", "TRUE", "0.35"]
_UNREADABLE = ["abc", "1,5", "$5", "2.5 %", "inf", "1e999", "0x10", "1_0", "5 5", "unknown", "12345678901234567"]
ODD = {
    "job": [
        *["COOK", " cook. ", "self employed", "Self\u00a0employed", "SELF \t EMPLOYED", "Ba\u0308cker", "BÄCKER"],
        *[
            "ithalat",
            "İTHALAT",
            "STRASSE 1",
            "ВРАЧ",
            "co\u200bok",
            "\ufeffcook\r\n",
            "\uff43ook",
            "Köln",
            "医生",
            "..",
            "",
        ],
        *["किसान.", "o'neil\\", "NA", "Backer", "cook\u2003", "self" + " " * 70 + "employed", "7", "coo\u212a"],
    ],
    "home": ["Cook", "BÄCKER", "north", "South", "7.0", "007", "Łódź", "ŁÓDŹ", " ", "köln", "true"],
    "branch": [
        "7",
        "7.0",
        "0007",
        "+7",
        "-7",
        "12",
        "030",
        "1E5",
        "100000",
        "1e+5",
        "2.5",
        "1",
        "TRUE",
        "X1",
        "7.",
        "7-1",
    ],
    "app": ["1.100", "1.11", "2", "2.0", "BETA", "01.1", "1,1", "3.0", ""],
    "card": ["TOK_4FGH2", "tok_4fGh2 ", "tok_4fGh2.", "tok_4fgH2", "1234567890123456790", "01234567890123456789"],
    "zip": ["123", "4500.0", "5000", "", "n/a", "SW1"],
    "use": [
        "other",
        "Other.",
        "crypto",
        "07",
        "7.0",
        "n/a",
        "$7",
        "1,000",
        "2.5",
        "true",
        "A1",
        "#REF!",
        "-2",
        "1 000",
    ],
    "a": [*_ODD_NUMBERS, *_UNREADABLE, repr(float(np.float32(0.35))), repr(float(np.nextafter(2.5, 0)))],
    "b": ["", "2.0", "-0.0", "two", repr(float(np.float32(0.001234)))],
    "owner": ["1", "0", "False", "yes", "2", ""],
    "blank": ["chapter 7", "cook", "5", "0", "", " ", "n/a", "2020-01-01", "true"],
}
"""Further cells, which a database holds as text."""
_NUMBERS = ["a", "b", "a", "b", "owner", "0", "1", "2.5", "0.35", "-3", "0.001234", "700"]
_TESTS = ["==", "!=", "<", "<=", ">", ">="]


@cache
def fitted(points=True):
    """A policy in which `use` has become a column of codes with a word, and whose model reads every kind of column."""
    rng = np.random.default_rng(0)
    count = 3000
    places = {name: rng.integers(len(values), size=count) for name, values in HISTORY.items()}
    cases = pl.DataFrame({name: pl.Series(values)[places[name]] for name, values in HISTORY.items()})
    cases = cases.cast({"blank": pl.String})
    logit = 1 + sum(np.sin(2.0 * place + k) for k, place in enumerate(places.values())) / 2
    good = rng.random(count) < expit(logit)
    own_bins = {name: [[value or ""] for value in HISTORY[name] if value != "."] for name in ("job", "branch", "app")}
    model = (
        PointsScorecard(bins=own_bins | {"home": [["cook", "Bäcker"], ["NORTH"], ["south", "7"]]}) if points else None
    )
    policy = Greedy(model=model, loss=2, special={"a": [-9]}, approval=True, budget=0)
    with warnings.catch_warnings(action="ignore", category=Notice):
        policy.fit(cases[:2500], good[:2500])
        later = cases[2500:].with_columns(pl.col("use").cast(pl.String).replace("2", "other"))
        policy.observe(policy.record(later, [True] * 500), good[2500:])
        policy.promote(policy.train())
    return policy


def usual_cases(count, rng):
    """Cases whose cells are spelt as in the history. All but the dates are text, as a file would have them."""
    columns = {name: pl.Series(values)[rng.integers(len(values), size=count)] for name, values in HISTORY.items()}
    return pl.DataFrame(columns).with_columns(pl.exclude("since").cast(pl.String))


def odd_cases(rng):
    """A case for each odd cell, whose other cells are usual."""
    cells = [(name, cell) for name, odd in ODD.items() for cell in odd]
    cases = usual_cases(len(cells), rng)
    for row, (name, cell) in enumerate(cells):
        cases[row, name] = cell
    return cases


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_number(rng, depth):
    if not depth:
        return pick(rng, _NUMBERS)
    shapes = ["({} + {})", "({} - {})", "{} * {}", "({} / {})", "min({}, {})", "max({}, {})", "abs({})", "-{}"]
    shape = pick(rng, [*shapes, "log({})", "exp(min({}, 0) * 0)", "({} > {})"])
    return shape.format(random_number(rng, rng.integers(depth)), random_number(rng, rng.integers(depth)))


def random_test(rng):
    column = pick(rng, ["job", "home", "branch", "app", "card", "zip", "use"])
    values = [value for value in (*HISTORY[column], *ODD[column]) if value and "\\" not in str(value)]
    listing = ", ".join(repr(pick(rng, values)) for _ in range(rng.integers(1, 4)))
    test = pick(rng, _TESTS)
    choices = [
        f"{column} in ({listing},)",
        f"{column} not in ({listing},)",
        f"{column} == {pick(rng, [7, 1.1, 2, True, 1234567890123456789])}",
        f"{column} {test} {pick(rng, values)!r}",
        f"{column} {test} {pick(rng, ['job', 'home', 'branch', 'app'])}",
        f"{pick(rng, list(HISTORY))} is {pick(rng, ['None', 'not None'])}",
        f"a {test} {random_number(rng, 0)}",
        f"{random_number(rng, 3)} {test} b",
        f"{random_number(rng, 2)} in (0, 0.35, '2.5', b)",
        f"0 < a {test} b",
        f"{pick(rng, ['use', 'zip', 'blank'])} {test} {pick(rng, [2, 7, 123, 4500])}",
        f"since {test} '{pick(rng, HISTORY['since'][:-1])}'",
        pick(rng, ["owner", "blank == 'cook'", "blank != 'Chapter 7'", "blank", "b"]),
    ]
    return pick(rng, choices)


def random_rule(rng, depth):
    if not depth:
        return random_test(rng)
    shape = pick(rng, ["({}) and ({})", "({}) or ({})", "not ({})"])
    rule = shape.format(random_rule(rng, rng.integers(depth)), random_rule(rng, rng.integers(depth)))
    # An export is refused if one rule reads the empty column both as text and as a number.
    return rule if rule.count("blank") < 2 else random_rule(rng, depth)
