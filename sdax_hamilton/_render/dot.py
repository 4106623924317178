"""How a picture looks, written as DOT. Boxes are opaque and lines mid-toned, for any theme."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import graphviz

from sdax_hamilton._plain_text import SHORT
from sdax_hamilton._render.drawing import Drawing
from sdax_hamilton._render.frames import Frame, Frames, outwards_in
from sdax_hamilton._render.labels import SMALL_PRINT, shortened, title_lines
from sdax_hamilton._render.picture import Box, Key, Kind, Link, Picture
from sdax_hamilton._render.style import AMBER, BLUE, GREY, PURPLE, STATES, TEAL, Colour, escaped
from sdax_hamilton._wording import counted

Captions = Mapping[Key, tuple[str, str]]
"""In a drawing of a run, the state of each computed box, and the words for it."""

BLANK = ("", "\ue000")
"""A caption to be replaced after the layout. No user's text can spell it, or its colours."""
_BLANK_COLOURS = ("#010101", "#020202")

INK = "#1c2128"
SOFT_INK = "#545d68"
_FONT = "Helvetica,Arial,Liberation Sans,sans-serif"
"""The first three have the same widths, so text fits in any browser."""
_MOST_ARROWS_NEATLY = 600
_MOST_ARROWS_ALIGNED = 12
"""A box with more would pull its neighbours out of their own rows, so other arrows weigh more."""
_PAGE = 760
"""The points that fit across a cell in a window of 1,280 pixels, shrunk as far as is readable."""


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


def frame_ids(picture: Picture) -> dict[Frames, str]:
    """The frames worth drawing: each fan-out, and others around several boxes but not all."""
    boxes = [box for box in picture.boxes.values() if box.kind not in ("joint", "shutdown")]
    sizes = Counter(frames for box in boxes for frames in outwards_in(box.frames))
    computed = sum(bool(box.nodes) for box in boxes)
    modules = sum(frames[-1].kind == "module" for frames in sizes)
    modules += sum(box.folds[-1].kind == "module" for box in boxes if box.folds)

    def is_drawn(frame: Frame, size: int) -> bool:
        if frame.kind == "given" or (frame.kind == "module" and modules == 1):
            return False
        return frame.kind == "fan-out" or 1 < size < computed

    drawn = (frames for frames, size in sizes.items() if is_drawn(frames[-1], size))
    return {frames: f"f{number}" for number, frames in enumerate(drawn)}


def legend_entries(picture: Picture) -> list[tuple[str, str, str]]:
    """The words, colour and line style for each kind of arrow in the picture."""
    links = {link for _, _, link in picture.arrows}
    return [
        (_LEGEND_WORDS.get(link, link), str(colour), style)
        for link, (colour, style, _) in _LINKS.items()
        if link in links
    ]


def repainted(svg: str, state: str, words: str) -> str:
    """The SVG of a box that was laid out `BLANK`, in that state."""
    for blank, colour in zip(_BLANK_COLOURS, _state_colours(state), strict=True):
        svg = svg.replace(f'="{blank}"', f'="{colour}"')
    return svg.replace(BLANK[1], escaped(words))


def write(picture: Picture, captions: Captions | None) -> Drawing:
    """The picture, coloured by the kinds of its boxes, or by their states if it has captions."""
    kinds = Counter(box.kind for box in picture.boxes.values() if box.kind != "joint")
    titles = title_lines(picture.boxes)
    drawing = Drawing(
        "dataflow",
        comment=", ".join(counted(number, kind) for kind, number in kinds.items()) or "nothing",
        graph_attr=_graph_attributes(picture, _direction(picture, titles), captions is not None),
        node_attr={"fontname": _FONT, "fontsize": "11", "fontcolor": INK, "margin": "0.13,0.06"},
        edge_attr={"arrowsize": "0.65"},
    )
    # Without this, a node that the user adds to the drawing would have a blank label.
    drawing.node_attr["label"] = "\\N"
    ids, frames = box_ids(picture), frame_ids(picture)
    members: dict[Frames, list[Key]] = defaultdict(list)
    inner: dict[Frames, dict[Frames, None]] = defaultdict(dict)
    for key, box in picture.boxes.items():
        drawn = [each for each in outwards_in(box.frames) if each in frames and box.kind != "joint"]
        members[drawn[-1] if drawn else ()].append(key)
        for outer, each in pairwise([(), *drawn]):
            inner[outer][each] = None

    def fill(graph: graphviz.Digraph, around: Frames) -> None:
        for key in members[around]:
            # What a run does not compute, such as an input, has no state, and is grey.
            caption = None if captions is None else captions.get(key, ("waiting", ""))
            attributes = _box_attributes(picture.boxes[key], titles[key], caption)
            graph.node(ids[key], id=ids[key], **attributes)
            if key[0] == "shutdown":
                # An unseen cluster keeps a shutdown next to its resource.
                pair = f"{{rank=same {ids['value', key[1]]} {ids[key]}}}"
                unseen = 'style=invis label="" margin=0'
                graph.body.append(f"\tsubgraph cluster_{ids[key]} {{{unseen} {pair}}}\n")
        for deeper in inner[around]:
            cluster = graphviz.Digraph(f"cluster_{frames[deeper]}")
            cluster.attr(id=frames[deeper], **_frame_attributes(deeper[-1]))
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


def _graph_attributes(picture: Picture, direction: str, shows_state: bool) -> dict[str, str]:
    # `newrank` and straight lines are left out, since each sends arrows under boxes.
    attributes = {
        "rankdir": direction,
        "nodesep": "0.22",
        "ranksep": "0.4",
        "pad": "0.1",
        "outputorder": "edgesfirst",
        "fontname": _FONT,
        "fontsize": "9",
        "label": _legend(picture, shows_state),
        "labelloc": "t",
        "labeljust": "l",
    }
    if len(picture.arrows) > _MOST_ARROWS_NEATLY:
        # Unbounded, the search for the neatest layout takes minutes on a tangled graph.
        attributes |= {"nslimit": "1", "nslimit1": "1", "mclimit": "0.1"}
    return attributes


def _direction(picture: Picture, titles: Mapping[Key, list[str]]) -> str:
    """Left to right, unless that is too wide for the page and top to bottom is narrower."""
    ranks: dict[int, list[float]] = defaultdict(list)
    for key, rank in picture.ranks().items():
        box = picture.boxes[key]
        small_print = min(max(map(len, (box.subtitle, *box.notes))), SMALL_PRINT)
        ranks[rank].append(max(6.2 * max(map(len, titles[key])), 4.5 * small_print, 50) + 22)
    across = sum(max(widths) + 36 for widths in ranks.values())
    down = max((sum(widths) + 16 * len(widths) for widths in ranks.values()), default=0)
    return "LR" if across <= max(_PAGE, down) else "TB"


def _text(text: str, size: int, colour: str, tag: str = "", most: int = SMALL_PRINT) -> str:
    # Graphviz expands `\N` and the like, even inside markup.
    markup = str(escaped(text, most)).replace("\\", "\\\\") or " "
    markup = f"<{tag}>{markup}</{tag}>" if tag else markup
    return f'<font point-size="{size}" color="{colour}">{markup}</font>'


def _table(rows: str, attributes: str = 'cellspacing="0" cellpadding="1"') -> str:
    return f'<table border="0" {attributes}>{rows}</table>'


def _state_colours(state: str) -> tuple[str, str]:
    """The fill and the line."""
    if not state:
        return _BLANK_COLOURS
    colour = STATES[state][1]
    return colour.pale(0.06 if colour is GREY else 0.22), str(colour)


def _box_attributes(box: Box, title: list[str], caption: tuple[str, str] | None) -> dict[str, str]:
    look = _LOOKS[box.kind]
    fill, line = look.colour.pale(look.strength), str(look.colour)
    if caption and box.kind != "joint":
        fill, line = _state_colours(caption[0])
    attributes = {
        "shape": look.shape,
        "style": f"filled,{look.style}",
        "fillcolor": fill,
        "color": line,
        "penwidth": "2.6" if box.is_output else "1",
        "class": box.kind + " output" * box.is_output,
    }
    if box.kind == "joint":
        return attributes | {"label": "", "width": "0.08"}
    roles = [box.kind] * (box.kind not in ("node", "group")) + ["output"] * box.is_output
    lines = [_text(" · ".join(roles).upper(), 8, SOFT_INK)] if roles else []
    lines += [_text(part, 11, INK, "b") for part in title]
    lines += [_text(box.subtitle, 9, SOFT_INK)] if box.subtitle else []
    lines += [_text(note, 9, SOFT_INK, "i") for note in box.notes]
    rows = "".join(f'<tr><td align="left">{line}</td></tr>' for line in lines)
    if caption and caption[1]:
        words = BLANK[1] if caption == BLANK else str(escaped(caption[1])).replace("\\", "\\\\")
        words = f'<font point-size="9">{words}</font>'
        rows += f'<tr><td align="left" width="{_caption_width(box)}">{words}</td></tr>'
    return attributes | {"label": f"<{_table(rows)}>", "height": "0.3"}


def _caption_width(box: Box) -> int:
    """Enough for any state of the box, so that a layout can be painted again."""
    if box.is_cached:
        return 250
    if box.inside or box.kind == "group":
        return 140
    return 92 if box.kind == "resource" else 62


def _frame_attributes(frame: Frame) -> dict[str, str]:
    colour = BLUE if frame.kind == "fan-out" else GREY
    words = _text(shortened(frame.title), 10, str(colour), "b", SHORT)
    # The blank cell is for the explorer's button, which folds the frame.
    title = f'<tr><td>{words}</td><td width="16"></td></tr>'
    return {
        "label": f"<{_table(title)}>",
        "labelloc": "t",
        "style": "rounded,filled",
        "color": f"{colour}88",
        "fillcolor": f"{colour}14",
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
