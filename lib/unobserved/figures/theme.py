"""The one look of every figure: colour-blind-safe, and legible at phone width."""

import functools
import io
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec

import matplotlib as mpl
import seaborn as sns
from cycler import cycler
from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image, ImageOps

P = ParamSpec("P")

# Okabe and Ito's palette, with its faint yellow last.
PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442"]
BLUE, RED, GREEN, PURPLE, ORANGE = PALETTE[:5]
GREY = "#767676"
DIVERGING = "vlag"
SEQUENTIAL = "mako_r"
WIDTH = 7.0

_CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Arial Unicode MS",
)


@functools.cache
def style() -> dict[Any, Any]:
    """The theme as matplotlib settings."""
    installed = set(font_manager.get_font_names())
    return {
        **sns.axes_style("whitegrid"),
        **sns.plotting_context("notebook", font_scale=0.9),
        "axes.prop_cycle": cycler(color=PALETTE),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "grid.color": "#E8E8E8",
        "legend.frameon": False,
        "font.family": ["DejaVu Sans", *[font for font in _CHINESE_FONTS if font in installed][:1]],
        "text.parse_math": False,  # a column's name is text, whatever dollar signs it holds
    }


class ThemedFigure(Figure):
    """A figure that keeps the theme when drawn later, and shows itself in Jupyter."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.rc_context(style()):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """The picture, less any blank margin at its sides, for which a phone has no room."""
        drawn, cropped = io.BytesIO(), io.BytesIO()
        self.savefig(drawn, format="png", dpi=150, pil_kwargs={"compress_level": 0})
        picture = Image.open(drawn).convert("RGB")
        left, _, right, _ = ImageOps.invert(picture).getbbox() or (0, 0, picture.width, 0)
        picture = picture.crop((max(left - 6, 0), 0, min(right + 6, picture.width), picture.height))
        picture.save(cropped, "png")
        return cropped.getvalue(), {"width": round(picture.width / 1.5)}


def themed(draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Draw in the theme, and leave the user's own matplotlib settings alone."""

    @functools.wraps(draw)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with mpl.rc_context(style()):
            return draw(*args, **kwargs)

    return wrapper


def canvas(
    rows: int = 1, columns: int = 1, *, height: float = 3.8, **options: Any
) -> tuple[Figure, Any]:
    """A page-wide figure and its axes, outside pyplot. `options` go to `Figure.subplots`."""
    figure = ThemedFigure(figsize=(WIDTH, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def shorten(labels: Iterable[object], *, width: int = 28) -> list[str]:
    """Labels on one line each, with the middle of any long one cut out."""
    half = (width - 1) // 2
    lines = [" ".join(str(label).split()) for label in labels]
    return [line if len(line) <= width else f"{line[:half]}…{line[-half:]}" for line in lines]
