"""All that users' programs and files rely on, a line each. Running this rewrites frozen/surface.txt."""

import dataclasses
import inspect
import tempfile
from pathlib import Path

import typer.main

import onesided
from onesided.cli.commands import app
from onesided.service.app import application
from onesided.storage.names import STORED
from onesided.training.case_store import CaseStore

PINNED = Path(__file__).parent / "frozen" / "surface.txt"
# These classes have further members, which only the library itself uses.
ONLY = {
    "BacktestResult": [
        "audits",
        "books",
        "difference",
        "groups",
        "limits",
        "notices",
        "plot",
        "policies",
        "rows",
        "seeds",
        "setting",
        "stakes",
        "to_dict",
        "to_frame",
        "to_html",
        "years",
    ],
    "Cases": ["column", "names", "numbers", "prior", "texts", "to_frame"],
    "Scorecard": ["basis", "contributions", "covariance", "fit", "logit"],
    "BoostedScorecard": ["basis", "contributions", "covariance", "fit", "logit"],
    "PointsScorecard": ["basis", "contributions", "covariance", "fit", "logit"],
    "BoostedClassifier": ["decision_function", "fit", "predict", "predict_proba"],
    "ScorecardClassifier": ["decision_function", "fit", "points_table", "predict", "predict_proba"],
    "Network": ["fit", "logit"],
    "TorchModel": ["fit", "logit"],
}
BUILT_BY_USERS = (
    onesided.Policy,
    onesided.Proposal,
    onesided.BoostedScorecard,
    onesided.PointsScorecard,
    onesided.Scorecard,
    onesided.Network,
    onesided.TorchModel,
    onesided.BoostedClassifier,
    onesided.ScorecardClassifier,
)


def members(cls):
    """Without those that a policy inherits, and without options, which the signature has."""
    if issubclass(cls, BaseException) or (cls is not onesided.Policy and issubclass(cls, onesided.Policy)):
        return []
    fields = {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    names = {*dir(cls)} - fields if issubclass(cls, BUILT_BY_USERS) else {*dir(cls)} | fields
    return ONLY.get(cls.__name__) or sorted(name for name in names if name[0] != "_")


def signature(function, without=()):
    parameters = inspect.signature(function).parameters.values()
    public = [
        p.replace(annotation=p.empty) for p in parameters if p.name[0] != "_" and p.name not in ("self", *without)
    ]
    return str(inspect.Signature(public))


def python():
    shared = inspect.signature(onesided.Policy).parameters
    for module in (onesided, onesided.datasets, onesided.theory):
        for name in [*module.__all__, *getattr(module, "_CLASSIFIERS", ())]:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            if not isinstance(thing, type):
                yield path + signature(thing)
                continue
            inherited = shared if thing is not onesided.Policy and issubclass(thing, onesided.Policy) else ()
            yield path + (signature(thing, inherited) if issubclass(thing, BUILT_BY_USERS) else "")
            for member in members(thing):
                method = inspect.isroutine(value := getattr(thing, member, None)) and callable(value)
                yield f"{path}.{member}{signature(value) if method else ''}"


def commands():
    """Each command's arguments and flags."""
    return {
        name: [flag if flag[0] == "-" else flag.upper() for p in command.params for flag in p.opts + p.secondary_opts]
        for name, command in typer.main.get_command(app).commands.items()
    }


def http():
    """The routes, and each message's fields."""
    with tempfile.TemporaryDirectory() as folder, onesided.Desk.create(f"{folder}/a", onesided.FastPLOT()) as desk:
        described = application(desk, None).openapi()
    routes = [f"{method.upper()} {path}" for path, methods in described["paths"].items() for method in methods]
    return routes, {name: list(schema["properties"]) for name, schema in described["components"]["schemas"].items()}


def listing():
    routes, messages = http()
    lines = [*python(), *(" ".join(["onesided", name, *flags]) for name, flags in commands().items()), *routes]
    lines += [f"message {name}: {' '.join(fields)}" for name, fields in messages.items()]
    lines += [f"stored {name}: {' '.join(stored.attributes)}" for name, stored in sorted(STORED.items())]
    return [*lines, f"stored portfolio: {' '.join(CaseStore().facts)}"]


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in listing()), encoding="utf-8")
