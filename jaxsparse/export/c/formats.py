"""How C spells each number format's arithmetic. The emitters use no other."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxsparse.export.c.code import Code, Terms
from jaxsparse.export.fixed_point import MOST, MOST_SHIFT, ONE, blend_codes
from jaxsparse.export.lowering import LoweredGraph

# A minimax fit of the relative error on [0, 8].
_TANH = """\
/* Within 4e-7 of tanh, and several times smaller and quicker than tanhf. */
static inline float $name(float z)
{
    const float low = z < -8.0f ? -8.0f : z, x = low > 8.0f ? 8.0f : low, s = x * x;
    const float p = ((1.5292445e-8f * s + 2.1939113e-5f) * s + 3.5743127e-3f) * s + 0.13446794f;
    const float q = ((8.547688e-7f * s + 3.4157175e-4f) * s + 2.61748e-2f) * s + 0.46780124f;
    return x * (p * s + 1.0f) / (q * s + 1.0f);
}"""
_TANH_MULTIPLICATIONS, _TANH_CONSTANTS = 10, 11
_TABLE_TANH = """\
/* Straight lines between the entries, which lie 256 apart. */
static inline int16_t $name(int16_t z)
{
$table
    const uint16_t size = (uint16_t)(z < 0 ? -z : z);
    const uint8_t at = (uint8_t)(size >> 8);
    int16_t value = $most;
    if (at < $last) {
        value = $low;
        const int16_t rise = (int16_t)($high - value);
        value = (int16_t)(value + (int16_t)($product >> 8));
    }
    return (int16_t)(z < 0 ? -value : value);
}"""
_ADD = r"""/* sum + weight * value. For AVR, gcc's own code is twice as long and half again as slow. */
static inline int32_t $name(int32_t sum, int16_t weight, int16_t value)
{
#if defined(__GNUC__) && defined(__AVR_HAVE_MUL__)
    uint8_t zero;
    __asm__("clr %1\n muls %B2, %B3\n add %C0, r0\n adc %D0, r1\n"
            "mul %A2, %A3\n add %A0, r0\n adc %B0, r1\n adc %C0, %1\n adc %D0, %1\n"
            "mulsu %B2, %A3\n sbc %D0, %1\n add %B0, r0\n adc %C0, r1\n adc %D0, %1\n"
            "mulsu %B3, %A2\n sbc %D0, %1\n add %B0, r0\n adc %C0, r1\n adc %D0, %1\n clr r1"
            : "+&r"(sum), "=&r"(zero)
            : "a"(weight), "a"(value));
    return sum;
#else
    return sum + (int32_t)weight * value;
#endif
}"""
_RELU = """\
static inline $real $name($real z)
{
    return z < 0 ? 0 : z;
}"""
_NARROWED = """\
/* A sum over 2^$shift, within 16 bits. */
static inline int16_t $name(int32_t sum)
{
    if (sum > INT32_C($bound)) return 32767;
    if (sum < -INT32_C($bound)) return -32767;
    return (int16_t)($shifted);
}"""


class Floats(Code):
    """float or double."""

    suffix, most_unrolled, one = "", 32, 1.0

    @property
    def wide(self) -> str:
        return self.real

    def literal(self, value: Any) -> str:
        """The shortest that gives this value back."""
        if np.isnan(value):
            return f"({self.real})NAN"
        return str(self.dtype.type(value)) + "f" * (self.real == "float")

    def is_missing(self, cell: str) -> str:
        return f"isnan({cell})"

    def narrowed(self, total: str, shift: int) -> str:
        return total

    def total(self, terms: Sequence[tuple[Any, str]], bias: Any) -> str:
        """The bias comes last: a large one would take digits from every term added after it."""
        products = [f"{self.plus(weight)} * {value}" for weight, value in terms if weight]
        self.counts["multiplication"] += len(products)
        return ("".join(products) + self.plus(bias)).removeprefix(" + ").strip() or "0"

    def added(self, total: str, weight: str, value: str) -> str:
        return f"{total} + {weight} * {value}"

    def blend(self, terms: Terms) -> str:
        each = [(weight, f"({' + '.join(values)})" if values[1:] else values[0]) for weight, *values in terms]
        plain = "".join(f" {'-+'[weight > 0]} {value}" for weight, value in each if abs(weight) == 1)
        scaled = [term for term in each if abs(term[0]) != 1]
        return (plain + f" + {self.total(scaled, 0)}" * bool(scaled)).removeprefix(" + ")

    def activation(self, lowered: LoweredGraph, calls: int) -> str:
        if lowered.relu:
            return self.helper("relu", _RELU)
        if self.real == "double":
            self.counts["tanh call"] += calls
            return "tanh"
        self.counts.update({"multiplication": calls * _TANH_MULTIPLICATIONS, "division": calls})
        self.bytes += 4 * _TANH_CONSTANTS * ("tanh" not in self.helpers)
        return self.helper("tanh", _TANH)


class Integers(Code):
    """16-bit values and 32-bit sums. Every product names its width, since `int` may have 16 bits."""

    suffix, most_unrolled, wide, one = "_q", 64, "int32_t", ONE

    def literal(self, value: Any) -> str:
        return str(round(float(value)))

    def is_missing(self, cell: str) -> str:
        return f"({cell} == {self.name.upper()}_MISSING)"

    def narrowed(self, total: str, shift: int) -> str:
        if shift == MOST_SHIFT:
            return f"(int16_t)(({total}) >> 16)"
        # An 8-bit chip shifts by a bit at a time, but moves whole bytes at once.
        shifted = (
            f"(uint32_t)sum << {MOST_SHIFT - shift} >> 16"
            if shift > 8
            else f"sum >> {shift}"
            if shift
            else "sum"
        )
        function = self.helper(
            f"over_{2**shift}", _NARROWED, shift=shift, bound=MOST << shift, shifted=shifted
        )
        return f"{function}({total})"

    def total(self, terms: Sequence[tuple[Any, str]], bias: Any) -> str:
        """It adds a statement for each term, and gives the name of their sum."""
        total = f"sum{len(self.lines)}"
        self.add(f"int32_t {total} = INT32_C({bias});")
        for weight, value in (term for term in terms if term[0]):
            self.add(f"{total} = {self.added(total, self.number(weight), value)};")
            self.counts["multiplication"] += 1
        self.bytes += 4 * bool(bias)
        return total

    def added(self, total: str, weight: str, value: str) -> str:
        return f"{self.helper('add', _ADD)}({total}, {weight}, {value})"

    def blend(self, terms: Terms) -> str:
        codes, shift = blend_codes([weight for weight, *_ in terms], len(terms[0]) - 1)
        each = [(code, value) for code, (_, *values) in zip(codes, terms, strict=True) for value in values]
        if any(abs(code) != 1 for code in codes):
            return self.narrowed(self.total(each, 2**shift // 2), shift)
        return self.narrowed(
            "".join(f" {'-+'[code > 0]} (int32_t){value}" for code, value in each)[1:].removeprefix("+ "), 0
        )

    def activation(self, lowered: Any, calls: int) -> str:
        if lowered.relu:
            return self.helper("relu", _RELU)
        self.counts["multiplication"] += calls
        if "tanh" in self.helpers:
            return f"{self.name}_tanh"
        table, own = lowered.fixed.table, Integers(self.name, self.dtype, self.dtype, depth=1)
        at = own.table("entry", table)
        self.bytes, self.has_tables = self.bytes + own.bytes, True
        parts = {"table": "\n".join(own.lines), "most": table[-1], "last": len(table) - 1}
        parts["product"] = self.added("0", "rise", "(uint8_t)size")
        return self.helper("tanh", _TABLE_TANH, **parts, low=at("at"), high=at("at + 1"))
