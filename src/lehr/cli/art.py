"""`lehr art`."""

import json
import warnings
from typing import TYPE_CHECKING, Any

import click

import lehr
from lehr.base.errors import InputError
from lehr.cli import options
from lehr.cli.inputs import writable_paths
from lehr.cli.report import BAD_INPUT, INTERRUPTED, STOPS, print_error, summarise
from lehr.run.interrupt import Interrupt

if TYPE_CHECKING:
    from lehr.drawing.drawing import Drawing


@click.command(short_help="Draw an image with one line, for a pen plotter.")
@click.argument("image")
@click.option("--out", metavar="FILE", help="Save the drawing as .svg, or its points as .csv. - prints the SVG.")
@click.option("--plot", metavar="FILE", help="Save a preview of the page as .png.")
@click.option("--points", type=int, metavar="N", help="The detail. By default it suits the image, page and pen.")
@click.option("--page", metavar="SIZE", help="A0 to A6, letter, legal, tabloid, or WxH in mm.  [default: A4]")
@click.option("--margin", type=float, metavar="MM", help="Blank paper around the drawing.  [default: 15]")
@click.option("--pen", type=float, metavar="MM", help="The width of your pen. By default it suits the page: 0.3 on A4.")
@click.option("--dots", is_flag=True, help="Draw only the points, in the order of the line.")
@click.option("--split", type=float, metavar="MM", help="Divide the drawing into layers of at most this length.")
@click.option("--white", type=float, metavar="L", help="Lightness, 0 to 1, from which all is paper.  [default: 0.96]")
@click.option("--gamma", type=float, metavar="G", help="Above 1 lightens, below 1 darkens. By default it is fitted.")
@click.option("--seconds", type=float, metavar="S", help="Time limit. The search uses what stippling leaves.")
@click.option("--steps", type=int, metavar="N", help="Kicks of the search. By default, one for every four points.")
@options.seed_and_threads
@options.as_json
@click.pass_context
def art(ctx: click.Context, /, image: str, out: str | None, plot: str | None, as_json: bool, **settings: Any) -> None:
    """Draw IMAGE with one continuous line that never crosses itself.

    IMAGE is a PNG, JPEG, TIFF or other common file, or - for standard input. Ctrl-C stops the search and keeps the best
    line so far.
    """
    _check_destinations(image, out, plot, as_json)
    # Pillow warns of large images and of odd metadata, and neither harms a drawing.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        drawing = lehr.art(image, **{name: value for name, value in settings.items() if value is not None})

    status, saved = 0, {}
    with Interrupt() as interrupt:
        interrupt.deferred = True
        for name, path in ("drawing", out), ("preview", plot):
            try:
                if path not in (None, "-"):
                    drawing.save(str(path))
                    saved[name] = f"saved in {path}"
            except InputError as error:
                status, out = BAD_INPUT, "-" if name == "drawing" else out
                print_error(f"{error}; the drawing is on standard output" if name == "drawing" else str(error))
        if as_json:
            click.echo(json.dumps({"file": image} | _fields(drawing)))
        else:
            if out == "-":
                click.echo(drawing.svg(), nl=False)
                saved["drawing"] = "on standard output"
            summarise({"image": image} | _lines(drawing) | saved, err=out == "-")
    ctx.exit(INTERRUPTED if interrupt.requested or drawing.stop == "interrupted" else status)


def _check_destinations(image: str, out: str | None, plot: str | None, as_json: bool) -> None:
    from lehr.drawing.drawing import drawing_format

    if out is None and plot is None and not as_json:
        raise InputError("say where the drawing should go: --out drawing.svg, --plot preview.png or --json")
    for path in writable_paths(image, out, plot, as_json):
        drawing_format(path)


def _fields(drawing: "Drawing") -> dict[str, Any]:
    names = "length", "page", "pen", "dots", "split", "seconds", "seed", "stop"
    return {name: getattr(drawing, name) for name in names} | {"points": drawing.points.tolist()}


def _lines(drawing: "Drawing") -> dict[str, Any]:
    layers = len(drawing.parts)
    return {
        "page": f"{drawing.page[0]:g} × {drawing.page[1]:g} mm, pen {drawing.pen:g} mm",
        "points": f"{len(drawing.points):,} in {drawing.seconds:.2f} s",
        "length": f"{drawing.length / 1000:,.2f} m {'between dots' if drawing.dots else 'drawn'}"
        + f", in {layers:,} layers" * (layers > 1),
        "stop": STOPS[drawing.stop],
        "seed": drawing.seed,
    }
