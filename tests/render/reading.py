"""Reads what the views produce, as a browser would."""

import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


class Page(HTMLParser):
    """The tags, attributes and text of some HTML."""

    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self._is_hidden = False
        self.feed(str(markup))

    def handle_starttag(self, tag, attributes):
        self._is_hidden = ("style", "display:none") in attributes
        self.tags.append(tag)
        self.attributes += attributes

    def handle_endtag(self, tag):
        self._is_hidden = False

    def handle_data(self, data):
        self.text += data * (not self._is_hidden)


def shown_svg(markup):
    """The image in the HTML of a drawing."""
    return base64.b64decode(dict(Page(markup).attributes)["src"].partition(",")[2]).decode()


class Seen:
    """The boxes of a drawing by title, with the lines of each, and its arrows."""

    def __init__(self, drawing):
        svg = drawing if isinstance(drawing, str) else drawing.pipe(format="svg")
        root = ElementTree.fromstring(svg)
        self.texts = [text.text for text in root.iter(f"{SVG}text")]
        groups = [(set(g.get("class", "").split()), g) for g in root.iter(f"{SVG}g")]
        self.boxes, titles = {}, {}
        self.frames = [g.findtext(f"{SVG}text") for classes, g in groups if "cluster" in classes]
        self.frames = [title for title in self.frames if title]
        self._groups = groups
        for classes, group in groups:
            if "node" in classes:
                texts = group.findall(f"{SVG}text")
                title = "".join(t.text for t in texts if t.get("font-weight") == "bold")
                titles[group.get("id")] = title
                self.boxes[title] = [text.text for text in texts]
        self.arrows = {
            (*(titles[end] for end in g.findtext(f"{SVG}title").split("->")), *classes - {"edge"})
            for classes, g in groups
            if "edge" in classes
        }

    def arrows_under_boxes(self):
        """The arrows that pass through a box which they neither start nor end at."""
        boxes, crossing = {}, set()
        for classes, group in self._groups:
            if "node" in classes and (points := _points(group[1])):
                xs, ys = zip(*points, strict=True)
                boxes[group.get("id")] = min(xs) + 2, max(xs) - 2, min(ys) + 2, max(ys) - 2
        for classes, group in self._groups:
            if "edge" in classes:
                ends = group[0].text.split("->")
                along = list(_along(_points(group[1])))
                xs, ys = zip(*along, strict=True)
                low_x, high_x, low_y, high_y = min(xs), max(xs), min(ys), max(ys)
                for box, (left, right, top, bottom) in boxes.items():
                    is_near = left < high_x and low_x < right and top < high_y and low_y < bottom
                    hits = (left < x < right and top < y < bottom for x, y in along)
                    if is_near and box not in ends and any(hits):
                        crossing.add(group[0].text)
        return crossing


def _points(shape):
    pairs = re.findall(r"(-?[\d.]+),(-?[\d.]+)", shape.get("d") or shape.get("points", ""))
    return [(float(x), float(y)) for x, y in pairs]


def _along(controls, steps=24):
    """Points on a chain of cubic curves."""
    for start in range(0, len(controls) - 3, 3):
        for t in (step / steps for step in range(steps + 1)):
            weights = (1 - t) ** 3, 3 * (1 - t) ** 2 * t, 3 * (1 - t) * t**2, t**3
            curve = list(zip(weights, controls[start : start + 4], strict=True))
            yield sum(w * x for w, (x, _) in curve), sum(w * y for w, (_, y) in curve)
