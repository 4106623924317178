"""Graphs as data, with their source text and the values that they must give.

A graph maps each node to the names that it needs, in dependency order. `x` is the input.
"""

import random
from dataclasses import dataclass, field, replace

MODULUS = 1_000_003


@dataclass(frozen=True)
class Shape:
    needs: dict
    waits: dict = field(default_factory=dict)
    """The async nodes, each with the seconds that it sleeps, or `None` to return at once."""
    releases: dict = field(default_factory=dict)
    """The resources, each with the seconds that its shutdown sleeps, or `None`."""

    def made_async(self, sleep=None, share=1.0):
        chosen = random.Random(0).sample(list(self.needs), round(share * len(self.needs)))
        return replace(self, waits=dict.fromkeys(chosen, sleep))

    def made_resources(self):
        return replace(self, releases=dict.fromkeys(self.needs))

    @property
    def edges(self):
        return sum(map(len, self.needs.values()))

    @property
    def outputs(self):
        needed = {name for names in self.needs.values() for name in names}
        return [name for name in self.needs if name not in needed]

    def expected(self):
        values = {"x": 1}
        for position, (name, needs) in enumerate(self.needs.items()):
            values[name] = (sum(values[need] for need in needs) + position) % MODULUS
        return {name: values[name] for name in self.outputs}

    def source(self, decorator=""):
        lines = [f"INPUTS = {{'x': 1}}\nOUTPUTS = {self.outputs}"]
        for position, (name, needs) in enumerate(self.needs.items()):
            parameters = ", ".join(f"{need}: int" for need in needs)
            total = " + ".join(needs) if len(needs) < 5 else f"sum(({', '.join(needs)}))"
            lines += [
                decorator,
                "async " * (name in self.waits) + f"def {name}({parameters}) -> int:",
                _sleep(self.waits.get(name)),
                f"    return ({total} + {position}) % {MODULUS}",
            ]
        for name, seconds in self.releases.items():
            lines += [
                f"@shutdown(of={name})",
                f"async def close_{name}(acquired: Acquisition[int]) -> None:",
                _sleep(seconds),
                "    LOG.append(None)",
            ]
        return "\n".join(filter(None, lines)) + "\n"

    def critical_path(self, seconds):
        """The longest path, if each node takes `seconds[name]`. It is the same backwards."""
        ends = {"x": 0}
        for name, needs in self.needs.items():
            ends[name] = max(ends[need] for need in needs) + seconds[name]
        return max(ends.values())


def _sleep(seconds):
    return "" if seconds is None else f"    await asyncio.sleep({seconds})"


def chain(nodes):
    return Shape({f"n{i}": [f"n{i - 1}" if i else "x"] for i in range(nodes)})


def wide(nodes):
    return Shape({f"n{i}": ["x"] for i in range(nodes)})


def layered(layers, width, parents=2, seed=0):
    """Each node needs the one above it, and others of that layer chosen at random."""
    choose = random.Random(seed).sample
    needs = {f"n0_{i}": ["x"] for i in range(width)}
    for layer in range(1, layers):
        for i in range(width):
            steps = [0, *choose(range(1, width), min(parents, width) - 1)]
            needs[f"n{layer}_{i}"] = [f"n{layer - 1}_{(i + step) % width}" for step in steps]
    return Shape(needs)


def diamonds(nodes):
    """Unrelated diamonds of four nodes."""
    needs = {}
    for i in range(nodes // 4):
        top, left, right, bottom = (f"{corner}{i}" for corner in "tlrb")
        needs |= {top: ["x"], left: [top], right: [top], bottom: [left, right]}
    return Shape(needs)


def dense(nodes):
    """As many layers as there are nodes in one, each needing the whole layer above."""
    side = round(nodes**0.5)
    return layered(side, side, parents=side)


def tangle(nodes, longest_sleep, seed):
    """Resources that need up to three earlier ones, and sleep to acquire and to release."""
    chance, needs = random.Random(seed), {}
    for i in range(nodes):
        needs[f"n{i}"] = chance.sample(list(needs), min(i, chance.randint(0, 3))) or ["x"]
    waits, releases = ({n: chance.uniform(0.1, 1) * longest_sleep for n in needs} for _ in "ab")
    return Shape(needs, waits, releases)
