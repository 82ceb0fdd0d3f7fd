"""Rules and amounts in SQL. NULL stands for NaN, so an empty cell leaves a condition undecided, as in the library."""

import ast
from itertools import pairwise
from typing import NamedTuple

from onesided.data.formulas import parse, syntax_of
from onesided.export.sql.writing import Table, case, keys_of, number, text
from onesided.io.parsing.columns import days_in, numbers_in, texts_in
from onesided.io.parsing.labels import as_code, find, fold

_OPERATORS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.And: " AND ", ast.Or: " OR "}
_OPERATORS |= {ast.Eq: "=", ast.NotEq: "<>", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


class _Value(NamedTuple):
    """An expression, and its kind: that of a column, or "truth". `source` is its column, or its text as written."""

    sql: str
    kind: str
    source: str = ""


def amount(formula: float | str, table: Table) -> str:
    return _number(_value_of(formula, table)) if isinstance(formula, str) else number(formula)


def condition(formula: str, table: Table) -> str:
    return _truth(_value_of(formula, table))


def _value_of(formula: str, table: Table) -> _Value:
    return _value(syntax_of(parse(formula, table.schema.names)), table)


def _number(value: _Value) -> str:
    if value.kind == "text":
        return f"CAST(NULLIF({value.sql}, '') AS DOUBLE PRECISION)"
    return case([(value.sql, "1e0"), (f"NOT {value.sql}", "0e0")]) if value.kind == "truth" else value.sql


def _truth(value: _Value) -> str:
    return value.sql if value.kind == "truth" else f"({_number(value)} <> 0)"


def _value(node: ast.expr, table: Table) -> _Value:
    match node:
        case ast.Constant(value=str(written)):
            return _Value(text(written.strip()), "literal", written.strip())
        case ast.Constant(value=int(constant) | float(constant)):
            return _Value(f"CAST({number(constant)} AS DOUBLE PRECISION)", "number")
        case ast.Name(id=column):
            column = find(column, table.schema.names)
            return _Value(table.cell(column), table.schema.kind[column], column)
        case ast.UnaryOp(op=ast.Not()):
            return _Value(f"(NOT {_truth(_value(node.operand, table))})", "truth")
        case ast.BoolOp():
            return _joined(_OPERATORS[type(node.op)], [_truth(_value(each, table)) for each in node.values])
        case ast.Compare():
            sides = zip(node.ops, pairwise([node.left, *node.comparators]), strict=True)
            return _joined(" AND ", [_comparison(op, *pair, table) for op, pair in sides])
    return _Value(_arithmetic(node, table), "number")


def _joined(operator: str, conditions: list[str]) -> _Value:
    return _Value(f"({operator.join(conditions) or 'FALSE'})", "truth")


def _arithmetic(node: ast.expr, table: Table) -> str:
    """Where a database would fail or give NULL, as on a division by 0, give the infinity that the library does."""
    operands = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    a, b, *_ = [*(_number(_value(each, table)) for each in operands if isinstance(each, ast.expr)), ""]
    endless = table.infinity
    match node:
        case ast.BinOp(op=ast.Div()):
            by_zero = case([(f"{a} > 0", endless), (f"{a} < 0", f"0 - {endless}")])
            return case([(f"{b} = 0", by_zero)], f"{a} / {b}")
        case ast.BinOp():
            return f"({a} {_OPERATORS[type(node.op)]} {b})"
        case ast.Call(func=ast.Name(id="min" | "max" as function)):
            return case([(f"{a} <= {b}", a if function == "min" else b), (f"{a} > {b}", b if function == "min" else a)])
        case ast.Call(func=ast.Name(id="exp")):
            return case([(f"{a} > 709", endless), (f"{a} < -700", "0")], f"EXP({a})")
        case ast.Call(func=ast.Name(id="log")):
            return case([(f"{a} > 0", f"LN({a})"), (f"{a} = 0", f"0 - {endless}")])
    return f"ABS({a})" if isinstance(node, ast.Call) else f"(0 - {a})"


def _comparison(op: ast.cmpop, left: ast.expr, right: ast.expr, table: Table) -> str:
    first = _value(left, table)
    match op, right:
        case _, ast.Constant(value=None | "") if isinstance(op, ast.Is | ast.IsNot | ast.Eq | ast.NotEq):
            empty = f"({first.sql} = '')" if first.kind in ("text", "literal") else f"({first.sql} IS NULL)"
            return empty if isinstance(op, ast.Is | ast.Eq) else f"(NOT {empty})"
        case ast.In() | ast.NotIn(), _:
            listing = right.elts if isinstance(right, ast.Tuple | ast.List | ast.Set) else [right]
            among = _joined(" OR ", [_comparison(ast.Eq(), left, item, table) for item in listing]).sql
            return among if isinstance(op, ast.In) else f"(NOT {among})"
    sides = (first, _value(right, table))
    operator = _OPERATORS[type(op)]
    kinds = {side.kind for side in sides}
    if "empty" in kinds:
        return "(0 = NULL)"
    if first.kind == "text" and operator in ("=", "<>") and isinstance(right, ast.Constant):
        return f"({_is_category(first, texts_in('', [right.value])[0], table)} {operator} TRUE)"
    if kinds <= {"text", "literal"}:
        order = ' COLLATE "C"' * (table.dialect == "postgresql")
        return f"({_folded(sides[0], table)} {operator} {_folded(sides[1], table)}{order})"
    read = days_in if "date" in kinds else numbers_in
    a, b = (number(read("", [side.source])[0]) if side.kind == "literal" else _number(side) for side in sides)
    return f"({a} {operator} {b})"


def _folded(value: _Value, table: Table) -> str:
    return text(fold(value.source)) if value.kind == "literal" else f"NULLIF({table.key(value.sql)}, '')"


def _is_category(value: _Value, category: str, table: Table) -> str:
    """Test for a category as the rule spells it, as a number would, or as the policy has seen it spelt."""
    if value.source in table.schema.exact:
        return f"({_folded(value, table)} IN ({', '.join(sorted(keys_of(category, exact=True)))}))"
    known = (each for each in table.spellings.get(value.source, {}).values() if as_code(each) == as_code(category))
    keys = {key for spelling in (category, as_code(category), *known) for key in keys_of(spelling)}
    return f"({_folded(value, table)} IN ({', '.join(sorted(keys))}))"
