"""How a picture looks, written as DOT. Boxes are opaque and lines mid-toned, for any theme."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import graphviz

from sdax_hamilton._graph.levels import Nesting
from sdax_hamilton._render.drawing import Drawing
from sdax_hamilton._render.picture import Box, Key, Kind, Link, Picture
from sdax_hamilton._render.style import AMBER, BLUE, GREY, PURPLE, TEAL, Colour, escaped
from sdax_hamilton._wording import counted

INK = "#1c2128"
SOFT_INK = "#545d68"
_FONT = "Helvetica,Arial,Liberation Sans,sans-serif"
"""The first three have the same widths, so text fits in any browser."""
_MOST_CHARACTERS = 48
_MOST_CURVED = 600
_MOST_ARROWS_ALIGNED = 12
"""A box with more would pull its neighbours out of their own rows, so other arrows weigh more."""


@dataclass(frozen=True, slots=True)
class Paint:
    """The colours of a box, and in a drawing of a run, the words for its state."""

    fill: str
    line: str
    caption: str = ""


@dataclass(frozen=True, slots=True)
class _Look:
    colour: Colour
    strength: float
    shape: str = "box"
    style: str = "rounded"


_LOOKS: dict[Kind, _Look] = {
    "input": _Look(GREY, 0.04, style="rounded,dashed"),
    "config": _Look(GREY, 0.14, "note", "solid"),
    "override": _Look(BLUE, 0.04, style="rounded,dashed"),
    "borrowed": _Look(TEAL, 0.14, style="dashed"),
    "node": _Look(BLUE, 0.14),
    "resource": _Look(AMBER, 0.22, style="solid"),
    "shutdown": _Look(PURPLE, 0.14, style="solid"),
    "group": _Look(BLUE, 0.14, "folder", "solid"),
    "joint": _Look(PURPLE, 1, "point", "solid"),
}
_LINKS: dict[Link, tuple[Colour, str, str]] = {
    "data": (GREY, "solid", "normal"),
    "borrow": (TEAL, "dotted", "empty"),
    "ownership": (AMBER, "solid", "diamond"),
    "release order": (PURPLE, "dashed", "normal"),
}
_LEGEND_HEADS = {"normal": "►", "empty": "▷", "diamond": "◆"}
_LEGEND_WORDS = {"release order": "released before"}


def box_ids(picture: Picture) -> dict[Key, str]:
    """Made-up ids, since Graphviz reads parts of a name as ports and markup."""
    return {key: f"n{number}" for number, key in enumerate(picture.boxes)}


def write(picture: Picture, paints: Mapping[Key, Paint]) -> Drawing:
    """The picture, with `paints` in place of those boxes' own colours."""
    kinds = Counter(box.kind for box in picture.boxes.values() if box.kind != "joint")
    drawing = Drawing(
        "dataflow",
        comment=", ".join(counted(number, kind) for kind, number in kinds.items()) or "nothing",
        graph_attr=_graph_attributes(picture, bool(paints)),
        node_attr={"fontname": _FONT, "fontsize": "11", "fontcolor": INK, "margin": "0.13,0.06"},
        edge_attr={"arrowsize": "0.65"},
    )
    # Without this, a node that the user adds to the drawing would have a blank label.
    drawing.node_attr["label"] = "\\N"
    ids = box_ids(picture)
    members: dict[Nesting, list[Key]] = defaultdict(list)
    inner: dict[Nesting, dict[Nesting, None]] = defaultdict(dict)
    for key, box in picture.boxes.items():
        members[box.inside].append(key)
        for depth in range(len(box.inside)):
            inner[box.inside[:depth]][box.inside[: depth + 1]] = None
    clusters = {nesting: n for n, nesting in enumerate(k for each in inner.values() for k in each)}

    def fill(graph: graphviz.Digraph, nesting: Nesting) -> None:
        for key in members[nesting]:
            graph.node(
                ids[key], id=ids[key], **_box_attributes(picture.boxes[key], paints.get(key))
            )
            if key[0] == "shutdown":
                # An unseen cluster keeps a shutdown next to its resource.
                pair = f"{{rank=same {ids['value', key[1]]} {ids[key]}}}"
                unseen = 'style=invis label="" margin=0'
                graph.body.append(f"\tsubgraph cluster_{ids[key]} {{{unseen} {pair}}}\n")
        for deeper in inner[nesting]:
            cluster = graphviz.Digraph(f"cluster_{clusters[deeper]}")
            cluster.attr(**_fan_out_attributes(deeper[-1]))
            fill(cluster, deeper)
            graph.subgraph(cluster)

    fill(drawing, ())
    # Beside data, a release arrow is laid out reversed, so that it runs back along the flow.
    against_flow = "shutdown" in kinds
    degrees = Counter(key for arrow in picture.arrows for key in arrow[:2])
    hubs = {key for key, degree in degrees.items() if degree > _MOST_ARROWS_ALIGNED}
    for tail, head, link in picture.arrows:
        colour, style, tip = _LINKS[link]
        look = {"color": str(colour), "style": style, "class": link.replace(" ", "-")}
        look["penwidth"] = "1.9" if style == "dotted" else "1.1"
        if hubs and link == "data" and hubs.isdisjoint((tail, head)):
            look["weight"] = "8"
        if link == "release order" and against_flow:
            drawing.edge(ids[head], ids[tail], dir="back", arrowtail=tip, **look)
        else:
            drawing.edge(ids[tail], ids[head], arrowhead=tip, **look)
    return drawing


def _graph_attributes(picture: Picture, shows_state: bool) -> dict[str, str]:
    attributes = {
        "rankdir": _direction(picture),
        "nodesep": "0.22",
        "ranksep": "0.4",
        "pad": "0.1",
        "newrank": "true",
        "outputorder": "edgesfirst",
        "fontname": _FONT,
        "fontsize": "9",
        "label": _legend(picture, shows_state),
        "labelloc": "t",
        "labeljust": "l",
    }
    if len(picture.arrows) > _MOST_CURVED:
        # Unbounded, the search for the neatest layout takes minutes on a tangled graph.
        attributes |= {"splines": "line", "nslimit": "1", "nslimit1": "1", "mclimit": "0.1"}
    return attributes


def _direction(picture: Picture) -> str:
    """Left to right, unless top to bottom is narrower and the page would be too small."""
    ranks = Counter(picture.ranks().values())
    return "LR" if len(ranks) <= max([7, *ranks.values()]) else "TB"


def _text(text: str, size: int, colour: str, tag: str = "") -> str:
    # Graphviz expands `\N` and the like, even inside markup.
    markup = str(escaped(text, _MOST_CHARACTERS)).replace("\\", "\\\\") or " "
    markup = f"<{tag}>{markup}</{tag}>" if tag else markup
    return f'<font point-size="{size}" color="{colour}">{markup}</font>'


def _table(rows: str, attributes: str = 'cellspacing="0" cellpadding="1"') -> str:
    return f'<table border="0" {attributes}>{rows}</table>'


def _box_attributes(box: Box, paint: Paint | None) -> dict[str, str]:
    look = _LOOKS[box.kind]
    paint = paint or Paint(look.colour.pale(look.strength), str(look.colour))
    attributes = {
        "shape": look.shape,
        "style": f"filled,{look.style}",
        "fillcolor": paint.fill,
        "color": paint.line,
        "penwidth": "2.6" if box.is_output else "1",
        "class": box.kind + " output" * box.is_output,
    }
    if box.kind == "joint":
        return attributes | {"label": "", "width": "0.08"}
    roles = [box.kind] * (box.kind not in ("node", "group")) + ["output"] * box.is_output
    lines = [_text(" · ".join(roles).upper(), 7, SOFT_INK)] if roles else []
    lines.append(_text(box.title, 11, INK, "b"))
    lines += [_text(box.subtitle, 9, SOFT_INK)] if box.subtitle else []
    lines += [_text(note, 8, SOFT_INK, "i") for note in box.notes]
    rows = "".join(f'<tr><td align="left">{line}</td></tr>' for line in lines)
    if paint.caption:
        # Wide enough for any state, so that a layout can be painted again.
        width = 110 if box.inside or box.kind == "group" else 70
        caption = f'<font point-size="9">{paint.caption}</font>'
        rows += f'<tr><td align="left" width="{width}">{caption}</td></tr>'
    return attributes | {"label": f"<{_table(rows)}>", "height": "0.3"}


def _fan_out_attributes(source: str) -> dict[str, str]:
    return {
        "label": f"<{_text(f'for each item of {source}', 10, str(BLUE), 'b')}>",
        "labelloc": "t",
        "style": "rounded,filled",
        "color": f"{BLUE}88",
        "fillcolor": f"{BLUE}14",
    }


def _legend(picture: Picture, shows_state: bool) -> str:
    """The kinds of box and of arrow that the picture has."""
    kinds = {box.kind for box in picture.boxes.values()} - {"joint"}
    links = {link for _, _, link in picture.arrows}
    swatches = [_swatch(kind, _LOOKS[kind], 1) for kind in _LOOKS if kind in kinds]
    if any(box.is_output for box in picture.boxes.values()):
        swatches.append(_swatch("output", _Look(GREY, 0.04), 2))
    samples = [_sample(link) for link in _LINKS if link in links]
    # A run's boxes are coloured by state, and each names its own.
    cells = ([] if shows_state else swatches) + samples
    if picture.remark:
        remark = f'<font point-size="10" color="{GREY}">{picture.remark}</font>'
        cells.append(f'<td cellpadding="4">{remark}</td>')
    rows = f"<tr>{''.join(cells)}</tr>" * bool(cells) + '<tr><td height="6"></td></tr>'
    spaced = 'cellspacing="3" cellpadding="0"'
    return f"<{_table(rows, spaced)}>"


def _swatch(name: str, look: _Look, border: int) -> str:
    dashed = ' style="dashed"' if "dashed" in look.style else ""
    return (
        f'<td border="{border}" cellpadding="3" color="{look.colour}" '
        f'bgcolor="{look.colour.pale(look.strength)}"{dashed}>{_text(name, 8, INK)}</td>'
    )


def _sample(link: Link) -> str:
    colour, style, tip = _LINKS[link]
    stroke = "" if style == "solid" else f' style="{style}"'
    line = (
        f'<tr><td width="20" height="6" border="1" sides="b" color="{colour}"{stroke}></td>'
        f'<td rowspan="2">{_text(_LEGEND_HEADS[tip], 8, str(colour))}</td></tr>'
        '<tr><td height="6"></td></tr>'
    )
    tight = 'cellspacing="0" cellpadding="0"'
    words = _text(_LEGEND_WORDS.get(link, link), 9, str(GREY))
    return f'<td width="4"></td><td>{_table(line, tight)}</td><td>{words}</td>'
