"""Write spin_glass.mc: Max-Cut on a 10 × 10 × 10 periodic lattice whose edges weigh +1 or −1 at random."""

import random
from pathlib import Path

SIDE = 10


def spin_glass_file():
    generator = random.Random(0)
    lines = ["# A three-dimensional spin glass, written by make_spin_glass.py", f"{SIDE**3} {3 * SIDE**3}"]
    for site in range(SIDE**3):
        for stride in 1, SIDE, SIDE**2:
            at_edge = site // stride % SIDE == SIDE - 1
            neighbour = site + stride - at_edge * stride * SIDE
            lines.append(f"{site + 1} {neighbour + 1} {1 if generator.random() < 0.5 else -1}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("spin_glass.mc").write_text(spin_glass_file())
