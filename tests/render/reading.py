"""Reads what the views produce, as a browser would."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


class Page(HTMLParser):
    """The tags, attributes and text of some HTML."""

    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(str(markup))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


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
        for classes, group in groups:
            if "node" in classes:
                texts = group.findall(f"{SVG}text")
                title = next((t.text for t in texts if t.get("font-weight") == "bold"), "")
                titles[group.get("id")] = title
                self.boxes[title] = [text.text for text in texts]
        self.arrows = {
            (*(titles[end] for end in g.findtext(f"{SVG}title").split("->")), *classes - {"edge"})
            for classes, g in groups
            if "edge" in classes
        }
