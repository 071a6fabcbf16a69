"""The command line. Each command imports its work when it runs, so that `--help` answers at once."""

import gc
import io
import signal
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from protoadapt.errors import InputError
from protoadapt.methods import METHODS
from protoadapt.notes import counted, some
from protoadapt.workflow import DEFAULT_BACKBONE, DEFAULT_METHOD, MODEL_FOLDER, PREDICTIONS_FILE, REPORT_FILE

app = typer.Typer(
    help="Label images from a new domain, given labelled images from another.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


class Precision(StrEnum):
    auto = "auto"
    fp32 = "fp32"
    bf16 = "bf16"


Backbone = Annotated[
    str | None,
    Option(
        help=f"resnet50, dinov2-small, dinov2-base, decaf6 or any timm name.  [default: {DEFAULT_BACKBONE}]"
    ),
]
Weights = Annotated[
    Path | None, Option(help="A .safetensors file in place of the backbone's published weights.")
]
ImageSize = Annotated[
    int | None, Option(min=16, max=2048, help="Pixels that the backbone sees.  [default: 224]")
]
Crop = Annotated[bool | None, Option("--crop/--no-crop", help="Cut 1/16 off each edge.  [default: crop]")]
PrecisionChoice = Annotated[Precision, Option(help="auto is bf16 where the hardware has it.")]
Device = Annotated[str, Option(help="cpu, cuda, cuda:1, or auto: CUDA when present.")]
ViewPairs = Annotated[int, Option(min=0, max=32, help="Weak and strong augmented views an image, for cpr.")]
Flip = Annotated[bool, Option(help="Whether those views may be mirrored; not for text or digits.")]
Root = Annotated[
    Path | None, Option(help="The folder that the paths in lists start from, if not near the list.")
]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="Go on without images that cannot be read. They are still listed.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the results at --out.")]
RunFolder = Annotated[Path, Argument(metavar="DIR", help="The folder that adapt wrote.")]


@app.command()
def adapt(
    sources: Annotated[
        list[Path],
        Argument(
            metavar="SOURCE...", help="Labelled: class folders, a .txt or .csv list, or .npz, .mat, .npy."
        ),
    ],
    target: Annotated[Path, Argument(metavar="TARGET", help="What to label. Any labels are only scored.")],
    out: Annotated[Path, Option(help="The folder for the predictions, the report and the model.")],
    method: Annotated[str | None, Option(help=f"{', '.join(METHODS)}.  [default: {DEFAULT_METHOD}]")] = None,
    finetune: Annotated[
        bool,
        Option("--finetune", help="Train the backbone too, with cpr and by default resnet50. Wants a GPU."),
    ] = False,
    allow_unknown: Annotated[
        bool | None,
        Option(
            "--allow-unknown/--no-allow-unknown",
            help="Turn off if every target image is of a source class.  [default: allow, if the method can]",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", "-S", metavar="NAME=VALUE", help="A param of the method: -S k=3.")
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="For methods that draw random numbers.")] = 0,
    score: Annotated[bool, Option(help="Turn off if the target's subfolders are not classes.")] = True,
    backbone: Backbone = None,
    weights: Weights = None,
    image_size: ImageSize = None,
    crop: Crop = None,
    precision: PrecisionChoice = Precision.auto,
    device: Device = "auto",
    view_pairs: ViewPairs = 1,
    flip: Flip = True,
    root: Root = None,
    skip_unreadable: SkipUnreadable = False,
    overwrite: Overwrite = False,
    mlflow: Annotated[bool, Option("--mlflow", help="Afterwards, do as the log command does.")] = False,
) -> None:
    """Label TARGET, and write a report and a reusable model.

    \b
    Example: protoadapt adapt catalogue_photos/ shop_camera/ --out run/
    """
    from protoadapt.datasets.own import OwnData
    from protoadapt.workflow import adapt as workflow
    from protoadapt.workflow.options import FeatureOptions, MethodOptions

    if finetune:
        method, backbone = method or "cpr", backbone or "resnet50"
    summary = workflow.adapt(
        OwnData(sources, target, root, score),
        out,
        MethodOptions(method or DEFAULT_METHOD, _params(settings or []), allow_unknown, seed, finetune),
        FeatureOptions(
            backbone, weights, image_size, crop, precision.value, device, view_pairs, flip, skip_unreadable
        ),
        overwrite,
    )
    _show_labels(summary.labelled, summary.unknown, summary.scores)
    if summary.absent_classes:
        print(f"Absent from the target: {some(summary.absent_classes, 10)}.")
    for warning in summary.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(f"Wrote {out / PREDICTIONS_FILE}, {out / REPORT_FILE} and {out / MODEL_FOLDER}.")
    if mlflow:
        log(out)


@app.command()
def predict(
    run: RunFolder,
    images: Annotated[
        list[Path], Argument(metavar="IMAGES...", help="Folders, images, lists or feature files.")
    ],
    out: Annotated[Path, Option(help="The .csv file to write.")],
    weights: Weights = None,
    precision: PrecisionChoice = Precision.auto,
    device: Device = "auto",
    root: Root = None,
    skip_unreadable: SkipUnreadable = False,
    overwrite: Overwrite = False,
) -> None:
    """Label more images of the target's domain with a saved model.

    \b
    Example: protoadapt predict run/ new_images/ --out new.csv
    """
    from protoadapt.methods.base import UNKNOWN_NAME
    from protoadapt.workflow import predict as workflow
    from protoadapt.workflow.options import FeatureOptions

    options = FeatureOptions(
        weights=weights, precision=precision.value, device=device, skip_unreadable=skip_unreadable
    )
    labelled, scores = workflow.predict(run, images, out, options, root, overwrite)
    _show_labels(len(labelled.labels), int((labelled.labels == UNKNOWN_NAME).sum()), scores)
    print(f"Wrote {out}.")


@app.command()
def extract(
    images: Annotated[list[Path], Argument(metavar="IMAGES...", help="Folders, images or lists.")],
    out: Annotated[Path, Option(help="The .npz file to write, with arrays features, labels and paths.")],
    backbone: Backbone = None,
    weights: Weights = None,
    image_size: ImageSize = None,
    crop: Crop = None,
    precision: PrecisionChoice = Precision.auto,
    device: Device = "auto",
    view_pairs: ViewPairs = 0,
    flip: Flip = True,
    root: Root = None,
    skip_unreadable: SkipUnreadable = False,
    overwrite: Overwrite = False,
) -> None:
    """Write the features of images to a file.

    \b
    Example: protoadapt extract shop_camera/ --backbone resnet50 --out shop.npz
    """
    from protoadapt.workflow import extract as workflow
    from protoadapt.workflow.options import FeatureOptions

    options = FeatureOptions(
        backbone, weights, image_size, crop, precision.value, device, view_pairs, flip, skip_unreadable
    )
    table = workflow.extract(images, out, options, root, overwrite)
    rows, width = table.features.shape
    print(f"Wrote {out}: {counted(rows, 'image')}, {width} {table.origin['backbone']} features each.")


@app.command()
def log(run: RunFolder) -> None:
    """Log a run and its model to MLflow.

    The store is MLFLOW_TRACKING_URI, or else mlflow.db in the current folder.
    """
    from protoadapt.workflow.log import log_run

    tracking_uri, model_uri = log_run(run)
    store = f" in {tracking_uri}" if tracking_uri.startswith("sqlite:") else ""  # a URL may hold a password
    print(f"Logged to MLflow{store} as {model_uri}")


def main() -> None:
    # A polite kill should remove partial files, as Ctrl-C does.
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names in scripts that the console lacks
    # Searching PyTorch's many objects for garbage, at import and again at exit, takes over a second.
    gc.set_threshold(200_000)
    try:
        run_command(sys.argv[1:])
    finally:
        gc.freeze()


def run_command(arguments: list[str]) -> None:
    """Always exits. A user's mistake gets one message and no traceback."""
    try:
        app(arguments, prog_name="protoadapt")
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError as error:
        sys.exit(f"error: out of memory. {error}")


def _params(settings: list[str]) -> dict[str, str]:
    for setting in settings:
        if "=" not in setting:
            raise InputError(f"--set takes NAME=VALUE, not {setting!r}")
    return {name.strip(): value.strip() for name, _, value in (each.partition("=") for each in settings)}


def _show_labels(count: int, unknown: int, scores: dict[str, float]) -> None:
    from protoadapt.workflow.summary import score_titles

    print(
        f"Labelled {counted(count, 'image')}"
        + (f", {unknown:,} ({unknown / count:.1%}) as unknown." if unknown else ".")
    )
    if scores:
        print(
            "Against their own labels: "
            + ", ".join(f"{title} {value:.1f}%" for title, value in score_titles(scores).items())
            + "."
        )
