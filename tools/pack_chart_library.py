"""Writes plotly.js, gzipped and in base64, to the file named."""

import base64
import gzip
import sys
from importlib.resources import files
from pathlib import Path

library = files("plotly").joinpath("package_data/plotly.min.js").read_bytes()
Path(sys.argv[1]).write_bytes(base64.b64encode(gzip.compress(library, mtime=0)))
