"""The codes of nodes. Their ranges tell how many operands they take."""

from lehr.jit.decorators import inline

CONSTANT = 0
INVERSE, SQUARE, SQRT, EXP, LOG, SIN, COS, TANH, ABS, NOT = range(1, 11)
# `FROM` takes its left operand from its right, which keeps a constant on the right.
ADD, SUBTRACT, MULTIPLY, DIVIDE, FROM, POWER, MIN, MAX, GREATER, AND, OR, XOR = range(32, 44)
# Users' own operators follow the built-in ones of their kind, and column k is `VARIABLE + k`.
CUSTOM_UNARY, CUSTOM_BINARY, MAX_CUSTOM, VARIABLE = 16, 48, 16, 64


@inline
def arity(code: int) -> int:
    return 0 if code == CONSTANT or code >= VARIABLE else 1 if code < ADD else 2


@inline
def is_custom(code: int) -> bool:
    return CUSTOM_UNARY <= code < ADD or CUSTOM_BINARY <= code < VARIABLE
