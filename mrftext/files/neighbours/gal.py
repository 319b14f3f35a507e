"""Parse the GAL format of GeoDa, spdep and libpysal, and the graph files of INLA, which have the same tokens.

The header is the number of sites, or "0", that number, a layer name and the name of the identifier column.
Each site then has its label, its number of neighbours, and their labels. libpysal's reader is not used,
because it ignores those counts, converts "01001" to 1001, and takes no encoding.
"""

import re

from mrftext.files.neighbours.labelled_graph import LabelledGraph
from mrftext.theory.adjacency import Link, build_labelled_matrix

#: Matches a header that is followed by a label and a count. A layer name is not a number.
GAL_PATTERN = re.compile(
    r"\s*(?:[1-9]\d*|0[ \t]+[1-9]\d*[ \t]+[^\n]*[^\W\d][^\n]*)[ \t]*\n\s*[^\s,;]+[ \t]+\d+\s"
)
_HEADER_PATTERN = re.compile(r'(?:0\s+)?(?P<count>\d+)(?:\s+.+?\s+(?P<name>"[^"]*"|\S+)|\s+\S+)?')


def parse_gal(text: str) -> LabelledGraph:
    """Return the graph in `text`. The empty line of an island may be absent."""
    header, _, body = text.strip().partition("\n")
    if not (match := _HEADER_PATTERN.fullmatch(header.strip())):
        raise ValueError(f"the header of a GAL file must give the number of sites, but it is {header[:40]!r}")
    first_line_number = text[: text.index(header)].count("\n") + 2
    lines = (
        (line_number, line.split())
        for line_number, line in enumerate(body.split("\n"), first_line_number)
        if line.strip()
    )
    line_numbers: dict[str, int] = {}
    links: list[Link] = []
    for line_number, (label, *tokens) in lines:
        if not tokens or not tokens[0].isdecimal():
            raise ValueError(f"line {line_number} must have a site's label and its number of neighbours")
        if line_numbers.setdefault(label, line_number) != line_number:
            raise ValueError(f"lines {line_numbers[label]} and {line_number} both declare the site {label!r}")
        neighbour_count = int(tokens[0])
        neighbours = tokens[1:]
        if neighbour_count and not neighbours:
            _, neighbours = next(lines, (0, []))
        if len(neighbours) != neighbour_count:
            raise ValueError(
                f"line {line_number} declares {neighbour_count} neighbours of {label!r}, but "
                f"{len(neighbours)} follow; a label in a GAL file cannot contain a space"
            )
        links += [(label, neighbour, 1) for neighbour in neighbours]
    if len(line_numbers) != int(match["count"]):
        raise ValueError(
            f"the header declares {match['count']} sites, but the file has {len(line_numbers):,}"
        )
    name = match["name"] and match["name"].strip('"')
    is_named = name and name.lower() not in ("unknown", "na", "null")  # the placeholders of spdep
    return LabelledGraph.from_labelled_matrix(
        build_labelled_matrix(line_numbers, links), name=name if is_named else None
    )
