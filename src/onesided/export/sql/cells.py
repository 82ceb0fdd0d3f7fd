"""Reading the user's cells in SQL, as the library reads them. Any cell that cannot be is noted, with a cause."""

from onesided.data.formulas.evaluating import DIGITS_AS_WRITTEN
from onesided.export.description import Description
from onesided.export.spelling import UNMATCHED, Spelling
from onesided.export.sql.categories import SqlText
from onesided.export.sql.steps import Steps
from onesided.export.sql.writing import all_of, case, double, name, number
from onesided.io.parsing.numbers import COMMA
from onesided.io.parsing.survey import TRUTH
from onesided.io.parsing.typed import Style

_EMPTY = ("", "nan", "na", "n/a", "null", "none")
"""The commonest of the words that mean an empty cell among numbers and dates."""
_NUMBER = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-2]?[0-9]?[0-9])?$"
_DAY = "[0-9][0-9][0-9][0-9][-][0-9][0-9][-][0-9][0-9]"
_SPLITTER = 2.0**29 + 1
"""Veltkamp's constant for rounding a number of 53 bits to the 24 of a 32-bit float."""


class Cells:
    """The cells of one case, and the causes for which the case may get no decision."""

    def __init__(self, description: Description, steps: Steps) -> None:
        self.schema = description.schema
        self.kinds_in_formulas = description.kinds_in_formulas
        self.steps = steps
        self._dialect = steps.dialect
        self._styles = description.formats.styles
        self._spellings = {
            column: Spelling(vocabulary, SqlText(column, steps))
            for column, vocabulary in description.vocabularies.items()
        }
        self._causes: dict[str, str] = {}

    def give_up(self, condition: str, cause: str) -> None:
        """Note that a case cannot be decided where this condition holds."""
        self._causes.setdefault(condition, cause)

    def take_cause(self) -> str:
        """The first cause that holds, or NULL, among those that were noted since the last call."""
        branches = [(condition, self._dialect.text(cause)) for condition, cause in self._causes.items()]
        self._causes = {}
        return self.steps.let("cause", f"CAST({case(branches)} AS TEXT)")

    def spelling(self, column: str) -> Spelling[str]:
        """The stages of a cell of text. Pass the one that is used through `sure`."""
        return self._spellings[column]

    def sure(self, column: str, stage: str) -> str:
        """Return a stage of a cell of text, and give up where that does."""
        cause = UNMATCHED.format(column)
        self.give_up(f"{stage} IS NULL", cause)
        if self.schema.kind[column] == "empty":
            self.give_up(self.spelling(column).may_mean_empty, cause)
        return stage

    def key(self, column: str) -> str:
        return self.sure(column, self.spelling(column).key)

    def number(self, column: str, *, is_word: str = "FALSE") -> str:
        """A cell as a number; NULL where it is empty, or where the condition `is_word` holds."""
        dialect = self._dialect
        cell = f"t.{name(column)}"
        written = self._written(column)
        if dialect.name == "sqlite":
            # A comparison converts text only if all of it is a number. A stored number would lose digits as text.
            stored = self.steps.let(f"stored {column}", case([(f"TYPEOF({cell}) IN ('integer', 'real')", cell)]))
            parsed = double(f"COALESCE({stored}, {written})")
            is_number = f"({stored} IS NOT NULL OR {double(written)} = {written}) AND ABS({parsed}) < 9e999"
        else:
            # Going through text lets in every type, and gives a 32-bit float the digits that it was written with.
            parsed = double(written)
            is_number = f"{written} ~ '{_NUMBER}'"
        branches = [(is_number, parsed), (f"{written} = 'true'", "1e0"), (f"{written} = 'false'", "0e0")]
        if is_word != "FALSE":
            branches.insert(0, (is_word, "NULL"))
        value = self.steps.let(column, double(case(branches)))

        is_filled = f"NOT {dialect.among_texts(written, _EMPTY)}"
        self.give_up(f"{value} IS NULL AND {is_filled} AND NOT {is_word}", f"{column} is not a plain number")
        is_long = f"ABS({value}) >= 1e15 AND NOT {dialect.matches(written, '*[.e]*')}"
        self.give_up(is_long, f"{column} has too many digits for a number")
        if self._styles.get(column, Style()).convention == COMMA:
            has_three_decimals = dialect.matches(written, "*[.][0-9][0-9][0-9]")
            self.give_up(f"{self._is_text(column)} AND {has_three_decimals}", f"{column} may have a mark of thousands")
        return value

    def number_or_word(self, column: str) -> str:
        """A cell of a column that was empty when the version was trained. It scores a word there as an empty cell."""
        written = self._written(column)
        has_no_digit = f"NOT {self._dialect.matches(written, '*[0-9]*')}"
        stands_for_no_number = f"NOT {self._dialect.among_texts(written, [*TRUTH, 'inf', '-inf', 'infinity'])}"
        return self.number(column, is_word=all_of([has_no_digit, stands_for_no_number]))

    def as_meant(self, value: str) -> str:
        """Give back its digits to a number that was once held in 32 bits, as formulas do."""

        def in_32_bits(sql: str) -> str:
            scaled = f"{sql} * {number(_SPLITTER)}"
            return f"{scaled} - ({scaled} - {sql})"

        rounded = self._dialect.rounded
        branches = [
            (f"ABS({value}) NOT BETWEEN 1e-30 AND 1e7 OR {value} = FLOOR({value})", "NULL"),
            (f"{in_32_bits(value)} <> {value}", "NULL"),
            (f"{rounded(value, DIGITS_AS_WRITTEN)} <> {value}", value),
        ]
        widened = self.steps.let("widened", case(branches))
        shorter = [self.steps.let("shorter", case([(f"{widened} <> 0", rounded(widened, n))])) for n in range(6, 10)]
        return self.steps.let("meant", case(((f"{in_32_bits(each)} = {value}", each) for each in shorter), value))

    def day(self, column: str) -> str:
        """A date or a time as days since 1970; NULL where it is empty."""
        dialect = self._dialect
        written = self._written(column)
        if dialect.name == "sqlite":
            # JULIANDAY also takes numbers, "now" and 30 February.
            date = f"SUBSTR({written}, 1, 10)"
            is_date = f"{dialect.matches(written, _DAY + '*')} AND DATE({date}, '+0 days') = {date}"
            milliseconds = f"ROUND((JULIANDAY(UPPER({written})) - 2440587.5) * 864e5)"
            value = self.steps.let(column, case([(is_date, f"{milliseconds} / 864e5")]))
        else:
            seconds = self.steps.let(f"seconds {column}", double(f"EXTRACT(EPOCH FROM t.{name(column)})"))
            value = self.steps.let(column, case([(f"ABS({seconds}) < {dialect.infinity}", f"{seconds} / 86400")]))
        self.give_up(f"{value} IS NULL AND NOT {dialect.among_texts(written, _EMPTY)}", f"{column} is not an ISO date")
        return value

    def _written(self, column: str) -> str:
        text = self._dialect.as_text(f"t.{name(column)}")
        return self.steps.let(f"written {column}", self._dialect.lower(f"TRIM({text}, ' ')"))

    def _is_text(self, column: str) -> str:
        function = "PG_TYPEOF" if self._dialect.name == "postgresql" else "TYPEOF"
        kind = f"LOWER(CAST({function}(t.{name(column)}) AS TEXT))"
        return self.steps.let(f"is text {column}", f"{kind} IN ('text', 'varchar', 'character varying', 'character')")
