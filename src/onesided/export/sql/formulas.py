"""Typed formulas in SQL. NULL stands for NaN, so an empty cell leaves a condition undecided, as in the library."""

from onesided.data.formulas import nodes
from onesided.data.formulas.nodes import Cell, Node, Text
from onesided.export.sql.categories import respelt
from onesided.export.sql.cells import Cells
from onesided.export.sql.writing import all_of, among, any_of, case, double
from onesided.export.vocabulary import ranges_of
from onesided.io.parsing.labels import as_code, category, fold
from onesided.utils.errors import InputError

_TESTS = {"==": "=", "!=": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_MAX_EXPONENT = 709.78
_MIN_EXPONENT = -745.0


class Formulas:
    """Writes formulas over one case's cells. A part that is used twice is named, so that it is written only once."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.steps = cells.steps
        self._dialect = cells.steps.dialect

    def number(self, node: Node) -> str:
        match node:
            case nodes.Number():
                return double(self._dialect.limit(node.value))
            case Cell(kind="date"):
                return self.cells.day(node.column)
            case Cell():
                return self.cells.as_meant(self.cells.number(node.column))
            case nodes.Parsed(cell=Cell(column=column, coded=True)):
                is_word = self.cells.spelling(column).is_word
                return self.cells.number(column, is_word=f"COALESCE({is_word}, FALSE)")
            case nodes.Parsed(kind="number"):
                return self.cells.number(node.cell.column)
            case nodes.Parsed():
                raise InputError(
                    f"A formula compares a date with the column {node.cell.column!r}, which holds text. A database "
                    "cannot read dates from text as the library does. Fit the policy with dates in that column."
                )
            case nodes.Arithmetic():
                operands = [self.number(each) for each in node.operands]
                return self.steps.shallow("number", self._arithmetic(node.function, *operands))
        truth = self.steps.let("truth", self.condition(node))
        return double(case([(truth, "1"), (f"NOT {truth}", "0")]))

    def condition(self, node: Node) -> str:
        return self.steps.shallow("truth", f"({self._condition(node)})")

    def _condition(self, node: Node) -> str:
        match node:
            case nodes.Comparison():
                return f"{self.number(node.left)} {_TESTS[node.test]} {self.number(node.right)}"
            case nodes.Joined():
                join = all_of if node.word == "and" else any_of
                return join([self.condition(each) for each in node.conditions])
            case nodes.Not():
                return f"NOT {self.condition(node.condition)}"
            case nodes.AmongNumbers():
                side = self.steps.let("number", self.number(node.side))
                return among(side, map(self._dialect.limit, sorted(node.numbers)))
            case nodes.AmongCategories():
                return self._among_categories(node)
            case nodes.TextComparison():
                return self._texts_compared(node)
            case nodes.IsEmpty():
                return self._is_empty(node.side)
            case nodes.Flag():
                flag = self.steps.let("flag", self.number(node.number))
                columns = sorted({each.column for each in node.walk() if isinstance(each, Cell)})
                self.cells.give_up(f"{flag} NOT IN (0, 1)", f"{', '.join(columns) or 'a condition'} is not 0 or 1")
                return f"{flag} = 1"
        raise AssertionError(f"{node} is not a typed condition.")

    def _arithmetic(self, function: str, a: str, b: str = "") -> str:
        """Where a database would fail or give NULL, as on a division by 0, give the infinity that the library does."""
        dialect = self._dialect
        if function in ("+", "-", "*"):
            return dialect.without_nan(f"{a} {function} {b}")
        if function in ("negative", "abs"):
            return f"ABS({a})" if function == "abs" else f"(0 - {a})"

        a = self.steps.let("number", a)
        infinity = dialect.infinity
        if function == "exp":
            return case([(f"{a} > {_MAX_EXPONENT}", infinity), (f"{a} < {_MIN_EXPONENT}", "0")], f"EXP({a})")
        if function == "log":
            return case([(f"{a} > 0", f"LN({a})"), (f"{a} = 0", f"0 - {infinity}")])

        b = self.steps.let("number", b)
        if function == "/":
            by_zero = case([(f"{a} > 0", infinity), (f"{a} < 0", f"0 - {infinity}")])
            return case([(f"{b} = 0", by_zero)], dialect.without_nan(f"{a} / {b}"))
        if function == "min":
            return case([(f"{a} <= {b}", a), (f"{a} > {b}", b)])
        assert function == "max"
        return case([(f"{a} <= {b}", b), (f"{a} > {b}", a)])

    def _is_empty(self, side: Node) -> str:
        match side:
            case Text():
                return "FALSE" if side.value else "TRUE"
            case Cell(column=column) if self.cells.schema.kind[column] in ("text", "empty"):
                return f"{self.cells.sure(column, self.cells.spelling(column).category)} = ''"
        return f"{self.number(side)} IS NULL"

    def _among_categories(self, node: nodes.AmongCategories) -> str:
        identity = category if node.exact else as_code
        if isinstance(node.side, Text):
            side = self._dialect.text(identity(node.side.value))
            return self._dialect.among_texts(f"NULLIF({side}, '')", sorted(node.keys))
        column = node.side.column
        groups = self.cells.spelling(column).vocabulary.grouped(lambda cell: identity(cell) in node.keys, False)
        return self._dialect.among_texts(f"NULLIF({self.cells.key(column)}, '')", groups.get(True, []))

    def _texts_compared(self, node: nodes.TextComparison) -> str:
        is_equality = node.test in ("==", "!=")
        left, right = (self._comparable(side, is_equality, node.exact) for side in (node.left, node.right))
        for side in (node.left, node.right):
            if isinstance(side, Cell):
                # Two cells that are the same so far would be folded alike, whatever their letters.
                is_unsure = f"{self._has_a_foreign_letter(side.column)} AND {left} <> {right}"
                self.cells.give_up(is_unsure, f"{side.column} has a letter that the query cannot compare")
        return f"{left} {_TESTS[node.test]} {right}"

    def _has_a_foreign_letter(self, column: str) -> str:
        """Whether a cell has a character that the query may not have folded."""
        spelling = self.cells.spelling(column)
        return self._dialect.has_other_than(spelling.folded, ranges_of(spelling.vocabulary.alphabet))

    def _comparable(self, side: Cell | Text, is_equality: bool, exact: bool) -> str:
        """One side of a comparison of texts; NULL where it is empty."""
        if isinstance(side, Text):
            return f"NULLIF({self._dialect.text(fold(side.value))}, '')"
        column = side.column
        spelling = self.cells.spelling(column)
        if is_equality and not exact:
            return f"NULLIF({self.cells.sure(column, spelling.code)}, '')"
        cell = self.cells.sure(column, respelt(spelling, self.steps))
        return f"NULLIF({cell if is_equality else self._dialect.lower(cell)}, '')"
