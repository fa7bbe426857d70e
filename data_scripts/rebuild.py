"""Rebuild the files in tmgbook/datasets/files from their public sources."""

import argparse
from pathlib import Path

from clips import build_clips, build_walker
from digits import build_digits
from heads import build_heads
from sources import IMAGE, SOURCES, read_source


def build_photos(source_directory: Path, output_directory: Path) -> None:
    """Copy the photographs from `source_directory` to `output_directory`."""
    for name, (package, _) in SOURCES.items():
        if package == IMAGE:
            (output_directory / name).write_bytes(read_source(name, source_directory))


BUILDERS = {
    "photos": build_photos,
    "heads": build_heads,
    "digits": build_digits,
    "walker": build_walker,
    "clips": build_clips,
}

if __name__ == "__main__":
    default_output = Path(__file__).parents[1] / "tmgbook" / "datasets" / "files"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "source_directory", type=Path, help="missing sources are downloaded into it"
    )
    parser.add_argument("--only", nargs="+", choices=BUILDERS, default=list(BUILDERS))
    parser.add_argument("--out", type=Path, default=default_output, help="the output directory")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        BUILDERS[name](arguments.source_directory.resolve(), arguments.out)
        print("Built", name)
