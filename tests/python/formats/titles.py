"""Prints the text of each title of an SVG file, which must be well-formed."""

import sys
from xml.etree import ElementTree

for title in ElementTree.parse(sys.argv[1]).iter("{http://www.w3.org/2000/svg}title"):
    print(title.text)
