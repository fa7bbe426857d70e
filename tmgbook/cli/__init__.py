"""The `tmgbook` command. Subcommands are imported lazily, so that --help loads no library."""

import argparse
import io
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NoReturn

from tmgbook.errors import ParameterError
lazy from tmgbook.cli.cluster import run_cluster
lazy from tmgbook.cli.lab import run_lab
lazy from tmgbook.cli.layers import run_layers

STOP_SIGNALS = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"  # no platform has all of them
# The parameters of a `ParameterError` whose options are not spelled as they are.
OPTION_NAMES = {
    "n_clusters": "--clusters",
    "force=True": "--force",
    "fewer transformations": "a smaller --shift",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line `arguments`, by default `sys.argv`, and return the exit status."""
    options = _build_parser().parse_args(arguments)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # its encoding may not cover a file name
            stream.reconfigure(errors="backslashreplace")
    try:
        with _handle_stop_signals(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _print_error(message)
            if options.command == "lab":
                return run_lab(options) or 0
            return run_layers(options) if options.command == "layers" else run_cluster(options)
    except (ValueError, OSError) as error:
        _print_error(error)
        return 1
    except MemoryError:
        _print_error("out of memory. Lower --max-side, or select fewer frames with --stop.")
        return 1
    except KeyboardInterrupt:
        _print_error("interrupted.")
        return 130


@contextmanager
def _handle_stop_signals() -> Iterator[None]:
    """Raise KeyboardInterrupt on the first stop signal, and ignore the rest during clean-up."""
    signals = [getattr(signal, name) for name in STOP_SIGNALS if hasattr(signal, name)]
    # A signal that is already ignored, as under nohup, stays ignored.
    handlers = {x: handler for x in signals if (handler := signal.getsignal(x)) != signal.SIG_IGN}

    def raise_interrupt(*_: object) -> NoReturn:
        for number in handlers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in handlers:
        signal.signal(number, raise_interrupt)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _print_error(error: object) -> None:
    """Print `error` on one line, with the parameters that it names replaced by their options."""
    if isinstance(error, ParameterError):
        error = error.format_message(lambda x: OPTION_NAMES.get(x, f"--{x.replace('_', '-')}"))
    print("tmgbook:", *str(error).splitlines(), file=sys.stderr)


def _parse_integer(text: str, minimum: int = 0, keyword: str | None = None) -> int | str:
    """`text` as an integer of at least `minimum`, or unchanged if it equals `keyword`."""
    if text == keyword:
        return text
    if not text.isdecimal() or int(text) < minimum:
        raise argparse.ArgumentTypeError(f"expected an integer of at least {minimum}; got {text!r}")
    return int(text)


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tmgbook", description="Cluster images, and split videos into layers.")
    commands = parser.add_subparsers(dest="command", required=True)

    lab = commands.add_parser("lab", help="copy the book's notebooks to a directory and open them")
    lab.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("tmgbook-notebooks"),
        metavar="FOLDER",
        help="default: %(default)s",
    )
    lab.add_argument("--copy-only", action="store_true", help="don't start JupyterLab")
    lab.add_argument("--no-browser", action="store_true", help="only print JupyterLab's URL")

    layers = commands.add_parser("layers", help="split a video into a background and objects")
    _add_common_options(layers, "VIDEO")
    add_count = partial(layers.add_argument, type=partial(_parse_integer, minimum=1), metavar="N")
    parse_objects = partial(_parse_integer, minimum=1, keyword="auto")
    add_count("--objects", type=parse_objects, default="auto", help="layer count; default: auto")
    add_count("--views", default=1, help="appearances for each layer, such as 4 for a walker")
    add_count("--remove", nargs="+", help="the layers to remove in removed.mp4; default: all")
    layers.add_argument("--rotation", action="store_true", help="split objects into rigid parts")
    layers.add_argument("--camera", choices=["auto", "static", "moving"], default="auto")
    searches, hint = ["tracking", "exhaustive"], "exhaustive is for unordered frames"
    layers.add_argument("--search", choices=searches, default="tracking", help=hint)

    cluster = commands.add_parser("cluster", help="cluster and align images")
    _add_common_options(cluster, "IMAGES")
    add_count = partial(cluster.add_argument, type=partial(_parse_integer, minimum=1), metavar="N")
    add_count("--clusters", help="default: 4, or fewer for few images")
    cluster.add_argument(
        "--shift",
        type=partial(_parse_integer, keyword="all"),
        metavar="PIXELS",
        help="the largest shift, at the working size, or all for every one; default: up to 5",
    )
    cluster.add_argument("--rotation", action="store_true", help="also align at any angle")
    return parser


def _add_common_options(parser: argparse.ArgumentParser, input_name: str) -> None:
    add_option = parser.add_argument
    add_index = partial(add_option, type=_parse_integer, default=0, metavar="N")
    add_count = partial(add_option, type=partial(_parse_integer, minimum=1), metavar="N")
    formats = "a video, GIF, TIFF, directory of images, .npy, .npz or .mat"
    add_option("input", type=Path, metavar=input_name, help=formats)
    add_option("-o", "--output", type=Path, required=True, metavar="OUT", help="output directory")
    add_option("--force", action="store_true", help="replace earlier results in OUT")
    add_index("--start", help="the first frame, from 0")
    add_count("--stop", help="the frame to stop before")
    add_count("--step", help="select every N-th frame")
    add_option("--crop", type=int, nargs=4, metavar=("TOP", "LEFT", "BOTTOM", "RIGHT"))
    add_option(
        "--max-side",
        type=partial(_parse_integer, minimum=8),
        metavar="PIXELS",
        help="the working size; default: chosen for speed",
    )
    add_option("--grey", action="store_true", help="convert to greyscale, which is faster")
    add_option("--frame-axis", type=int, metavar="N", help="the array axis that indexes frames")
    add_index("--seed", help="the seed for random initialisation")
