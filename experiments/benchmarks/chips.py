"""Running C on this machine, on an ATmega328P in simavr, and on a Cortex-M0 in QEMU.

A program defines `run()`. It reads the 16-bit words that it is given with `WORD(i)`, and gives words with
`emit`. On the AVR, `cycles()` is the clock.
"""

import re
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

COMPILERS = {
    "host": "gcc -O1 -fsanitize=undefined -fno-sanitize-recover=all",
    "avr": "avr-gcc -mmcu=atmega328p -Os",
    "m0": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m0 -Os -nostartfiles --specs=nano.specs",
}
RUNNERS = {
    "host": "env ./program",
    "avr": "simavr -m atmega328p -f 16000000 program",
    "m0": "qemu-system-arm -M microbit -display none -monitor none -serial none -semihosting -kernel program",
}

_BOARDS = {
    "host": """
#include <stdio.h>
#define IN_FLASH
#define WORD(i) words[i]
static void put(char sign) { putchar(sign); }
static void run(void);
int main(void) { run(); return 0; }
""",
    "avr": """
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#define IN_FLASH PROGMEM
#define WORD(i) ((int16_t)pgm_read_word(&words[i]))
static volatile uint16_t laps;
ISR(TIMER1_OVF_vect) { ++laps; }
static void restart(void) { TCCR1B = 0; TCNT1 = 0; laps = 0; TCCR1B = 1; }
static uint32_t cycles(void) { uint16_t now = TCNT1; return (uint32_t)laps << 16 | now; }
static void put(char sign) { while (!(UCSR0A & 1 << UDRE0)) {} UDR0 = sign; }
static void run(void);
int main(void) { UCSR0B = 1 << TXEN0; TIMSK1 = 1; sei(); run(); cli(); sleep_mode(); return 0; }
""",
    "m0": """
#define IN_FLASH
#define WORD(i) words[i]
static void host(int call, const void *argument) {
    register int r0 __asm__("r0") = call;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}
static void put(char sign) { host(3, &sign); }
static void run(void);
void _start(void) { run(); host(0x18, (void *)0x20026); }
__attribute__((section(".vectors"), used)) void *const vectors[] = {(void *)0x20004000, (void *)_start};
""",
}
_EMIT = """
static void emit(uint16_t word) {
    put('<');
    for (int shift = 12; shift >= 0; shift -= 4) put("0123456789abcdef"[word >> shift & 15]);
    put('\\n');
}
"""
_M0_LAYOUT = "-Wl,--section-start=.vectors=0 -Wl,-Ttext=0x100 -Wl,-Tdata=0x20000000"


def call(command: str, folder: Path) -> str:
    done = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return done.stdout + done.stderr


def run_on(chip: str, source: str, words: Any, folder: Path, options: str = "") -> np.ndarray:
    """The words that the program emits, as int16. It may include headers that lie in the folder."""
    data = (
        f"static const int16_t words[] IN_FLASH = {{{', '.join(map(str, np.ravel(words).tolist() or [0]))}}};"
    )
    (folder / "program.c").write_text("\n".join(["#include <stdint.h>", _BOARDS[chip], data, _EMIT, source]))
    call(
        f"{COMPILERS[chip]} {_M0_LAYOUT * (chip == 'm0')} -std=c99 {options} program.c -lm -o program", folder
    )
    printed = re.findall(r"<([0-9a-f]{4})", call(RUNNERS[chip], folder))
    return np.array([int(word, 16) for word in printed], np.uint16).view(np.int16)


def sizes(chip: str, source: str, folder: Path, options: str = "") -> tuple[int, int]:
    """The bytes in flash and in RAM of the function `predict`, with all that it links in."""
    (folder / "alone.c").write_text(source)
    alone = "-ffunction-sections -fdata-sections -Wl,--gc-sections -Wl,-e,predict -nostartfiles"
    call(f"{COMPILERS[chip]} -std=gnu99 -w {alone} {options} alone.c -lm -o alone", folder)
    listing = call(f"{COMPILERS[chip].split()[0].replace('gcc', 'size')} alone", folder)
    text, data, zeros = map(int, listing.splitlines()[1].split()[:3])
    return text + data, data + zeros
