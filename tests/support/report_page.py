"""Reads an HTML report into a tree, with a parser that shares no code with its writer."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder


def parse(html):
    builder, parser = TreeBuilder(), HTMLParser()

    def start(name, attributes):
        builder.start(name, dict(attributes))
        if name == "meta":
            builder.end(name)

    parser.handle_starttag, parser.handle_endtag = start, builder.end
    parser.handle_data = builder.data
    parser.feed(html.decode())
    return builder.close()


def text(element):
    return "".join(element.itertext())


def texts(element, path):
    return [text(found) for found in element.iterfind(path)]


def actions(page):
    return texts(page, ".//span[@class='action']")


def first_difference(page):
    """Return the subject, the expected value and the actual value of the first marked row."""
    row = page.find(".//tr[@class='wrong']")
    assert text(row.find("th/span")) == "First difference"
    return row.find("th").text, *texts(row, "td")
