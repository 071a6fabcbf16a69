"""The command line. Each command imports its work when it runs, so that `--help` answers at once."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Context, Option

import protoadapt
from protoadapt.errors import InputError, as_program
from protoadapt.features import DEFAULT_BACKBONE
from protoadapt.messages import counted
from protoadapt.methods import METHODS, UNKNOWN_NAME
from protoadapt.run import DEFAULT_METHOD, MODEL_FOLDER, PREDICTIONS_FILE, REPORT_FILE

app = typer.Typer(
    help="Label images from a new domain, given labelled images from another, or just the class names.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

BACKBONES = (
    "siglip-base, dinov2-small, dinov2-base, resnet50, decaf6, any timm name, or a Hugging Face vision or "
    f"CLIP-like model by its name or folder.  [default: {DEFAULT_BACKBONE}]"
)
OWN = "a Hugging Face model's own, otherwise"
FINETUNE = "Train the backbone too, with cpr and by default resnet50. Wants a GPU."
UNKNOWNS = "Turn off if every target image is of a source class.  [default: allow, if the method can]"
CLASSES = (
    "Class names, separated by commas, or a file with one a line. Each may be described: 'punchers: a hole "
    "punch'. With no SOURCE, TARGET is labelled by these alone; with one, they describe its classes."
)
ANSWERS = (
    "Labels that you know for some of TARGET: a table of path and label, edited predictions, or Label "
    "Studio's export. A label is a class, a new class's name, or unknown."
)
SOURCES = "Class folders, lists or features. With --classes, there may be none."
MAX_GROUPS_SHOWN = 5
SETTING = "A param of the method: -S k=3."
BackboneName = Annotated[str | None, Option(help=BACKBONES)]
Weights = Annotated[Path | None, Option(help="A .safetensors file in place of the published weights.")]
ImageSize = Annotated[int | None, Option(help=f"Pixels that the backbone sees.  [default: {OWN} 224]")]
Crop = Annotated[bool | None, Option("--crop/--no-crop", help=f"Cut off the edges.  [default: {OWN} crop]")]
Precision = Annotated[str, Option(help="fp32, bf16, or auto: bf16 where the hardware has it.")]
Device = Annotated[str, Option(help="cpu, cuda, cuda:1, or auto: CUDA when present.")]
ViewPairs = Annotated[int, Option(help="Weak and strong augmented views an image, for cpr.")]
Flip = Annotated[bool, Option(help="Whether those views may be mirrored; not for text or digits.")]
Root = Annotated[Path | None, Option(help="The folder that the paths in lists start from, if not near them.")]
PathColumn = Annotated[str | None, Option(metavar="NAME", help="A table's column of images, or its number.")]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="A table's column of labels, or its number.")]
PART = "The rows with this split or domain, or these arrays of a feature file: train, or X_src,Y_src."
Part = Annotated[str | None, Option(metavar="NAMES", help=PART)]
Skip = Annotated[bool, Option("--skip-unreadable", help="List images that cannot be read, and go on.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the results at --out.")]
RunFolder = Annotated[Path, Argument(metavar="DIR", help="The folder that adapt wrote.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"protoadapt {protoadapt.__version__}")
        raise typer.Exit


Version = Annotated[bool, Option("--version", callback=_show_version, help="Show the version and exit.")]


@app.callback()
def _before_any_command(version: Version = False) -> None:
    pass


@app.command("adapt")
def adapt_command(
    context: Context,
    sources: Annotated[list[Path] | None, Argument(metavar="SOURCE", help=SOURCES)] = None,
    *,
    target: Annotated[Path, Argument(metavar="TARGET", help="What to label. Any labels are only scored.")],
    out: Annotated[Path, Option(help="The folder for the predictions, the report and the model.")],
    classes: Annotated[str | None, Option(metavar="NAMES|FILE", help=CLASSES)] = None,
    answers: Annotated[Path | None, Option(metavar="FILE", help=ANSWERS)] = None,
    method: Annotated[str | None, Option(help=f"{', '.join(METHODS)}.  [default: {DEFAULT_METHOD}]")] = None,
    finetune: Annotated[bool, Option("--finetune", help=FINETUNE)] = False,
    allow_unknown: Annotated[bool | None, Option("--allow-unknown/--no-allow-unknown", help=UNKNOWNS)] = None,
    settings: Annotated[list[str] | None, Option("--set", "-S", metavar="NAME=VALUE", help=SETTING)] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="For methods that draw random numbers.")] = 0,
    score: Annotated[bool, Option(help="Turn off if the target's subfolders are not classes.")] = True,
    backbone: BackboneName = None,
    weights: Weights = None,
    image_size: ImageSize = None,
    crop: Crop = None,
    precision: Precision = "auto",
    device: Device = "auto",
    view_pairs: ViewPairs = 1,
    flip: Flip = True,
    root: Root = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    source_part: Part = None,
    target_part: Part = None,
    skip_unreadable: Skip = False,
    overwrite: Overwrite = False,
    mlflow: Annotated[bool, Option("--mlflow", help="Afterwards, do as the log command does.")] = False,
) -> None:
    """Label TARGET, and write a report and a reusable model.

    \b
    Examples: protoadapt adapt catalogue_photos/ shop_camera/ --out run/
              protoadapt adapt --classes cat,dog pets/ --out run/
    """
    from protoadapt.run.outputs import check_output_folder

    inputs = [*(sources or ()), target, *filter(None, [weights])]
    check_output_folder(out, overwrite, inputs)  # before any long work
    options = _options(context, "sources", "target", "settings", "mlflow")
    run = protoadapt.adapt(sources or None, target, params=_params(settings or []), **options)
    run.save(out, overwrite)
    _show_labels(run.predictions, run.summary.scores)
    _show_groups(run.summary.groups)
    print(f"Wrote {out / PREDICTIONS_FILE}, {out / REPORT_FILE} and {out / MODEL_FOLDER}.")
    _show_verdict(run, out)
    if mlflow:
        log_command(out)


@app.command("review")
def review_command(
    run: RunFolder,
    port: Annotated[
        int, Option(min=0, max=65535, help="On 127.0.0.1.  [default: a free one]", show_default=False)
    ] = 0,
    browser: Annotated[bool, Option(help="Open the page, or only print its address.")] = True,
    root: Annotated[
        Path | None, Option(help="The folder that the run's paths start from, if it has moved.")
    ] = None,
) -> None:
    """Answer a few questions in the browser, which mends the labels and measures their accuracy.

    \b
    Example: protoadapt review run/
    """
    from protoadapt.run.review.server import serve

    reviewed = serve(run, root, port, browser)
    print(f"\nSaved {run}, with {counted(reviewed.summary.answered, 'answered image')}.")
    _show_labels(reviewed.predictions, reviewed.summary.scores)
    _show_verdict(reviewed, run, is_reviewed=True)


@app.command("predict")
def predict_command(
    context: Context,
    run: RunFolder,
    images: Annotated[list[Path], Argument(metavar="IMAGES...", help="Folders, images, lists or features.")],
    out: Annotated[Path, Option(help="The .csv file to write.")],
    backbone: Annotated[
        str | None, Option(help="A folder that holds the model's Hugging Face backbone.")
    ] = None,
    weights: Weights = None,
    precision: Precision = "auto",
    device: Device = "auto",
    root: Root = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    target_part: Part = None,
    skip_unreadable: Skip = False,
    overwrite: Overwrite = False,
) -> None:
    """Label more images of the target's domain with a saved model.

    \b
    Example: protoadapt predict run/ new_images/ --out new.csv
    """
    from protoadapt.run.outputs import check_output_file
    from protoadapt.run.prediction_table import as_csv, table_scores
    from protoadapt.storage import write_file

    check_output_file(out, ".csv", overwrite, [*images, run / PREDICTIONS_FILE])
    saved = protoadapt.load(run)
    table = saved.predict(images, **_options(context, "run", "images"))
    write_file(out, as_csv(table))
    _show_labels(table, table_scores(table, saved.model.classes))
    print(f"Wrote {out}.")


@app.command("export")
def export_command(
    run: RunFolder,
    out: Annotated[Path, Option(help="The folder to write.")],
    to: Annotated[str, Option(metavar="FORMAT", help="folders, huggingface or label-studio.")] = "folders",
    min_confidence: Annotated[
        float, Option(help="From 0 to 1. An image below it is left out, or for label-studio has no label.")
    ] = 0,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export at --out.")] = False,
    root: Annotated[
        Path | None, Option(help="Where the target's paths start, if it has moved or was a feature file.")
    ] = None,
) -> None:
    """Copy the target's images with their labels, for training or for Label Studio.

    A training set leaves out the images that are unknown.

    \b
    Example: protoadapt export run/ --to folders --out labelled/ --min-confidence 0.8
    """
    from protoadapt.run.saved import load_with_edits

    load_with_edits(run, root).export(out, to, min_confidence, overwrite)


@app.command("extract")
def extract_command(
    context: Context,
    images: Annotated[list[Path], Argument(metavar="IMAGES...", help="Folders, images or lists.")],
    out: Annotated[Path, Option(help="The .npz file to write, with arrays features, labels and paths.")],
    backbone: BackboneName = None,
    weights: Weights = None,
    image_size: ImageSize = None,
    crop: Crop = None,
    precision: Precision = "auto",
    device: Device = "auto",
    view_pairs: ViewPairs = 0,
    flip: Flip = True,
    rotations: Annotated[
        bool, Option("--rotations", help="Each image's three rotations too, for ros.")
    ] = False,
    root: Root = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    target_part: Part = None,
    skip_unreadable: Skip = False,
    overwrite: Overwrite = False,
) -> None:
    """Write the features of images to a file.

    \b
    Example: protoadapt extract shop_camera/ --backbone resnet50 --out shop.npz
    """
    from protoadapt.config import Options, checked
    from protoadapt.data.feature_files import write_features
    from protoadapt.run.api import extracted
    from protoadapt.run.outputs import check_output_file

    check_output_file(out, ".npz", overwrite, images)
    table = extracted(images, checked(Options, _options(context, "images", "rotations")), rotations)
    write_features(out, table := table.take(table.readable_rows()))
    rows, width = table.features.shape
    print(f"Wrote {out}: {counted(rows, 'image')}, {width} {table.origin['backbone']} features each.")


@app.command("log")
def log_command(run: RunFolder) -> None:
    """Log a run and its model to MLflow.

    The store is MLFLOW_TRACKING_URI, or else mlflow.db in the current folder.
    """
    from protoadapt.workflow.mlflow_model import log_run

    tracking_uri, model_uri = log_run(run)
    store = f" in {tracking_uri}" if tracking_uri.startswith("sqlite:") else ""
    print(f"Logged to MLflow{store} as {model_uri}")


@app.command("init")
def init_command(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder for the project, new or not.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a dvc.yaml that differs.")] = False,
) -> None:
    """Make a DVC project that runs the installed package: for benchmarks, methods and the papers' tables.

    \b
    Example: protoadapt init study && cd study && dvc repro
    """
    from protoadapt.project import init_project

    written = init_project(folder, overwrite)
    print(f"Wrote {', '.join(written)} in {folder}." if written else f"{folder} is up to date.")
    print("There, with this environment activated, edit params.yaml and run: dvc repro")


@app.command("tables")
def tables_command(
    datasets: Annotated[list[str] | None, Argument(help="By default, all that can be had but VisDA.")] = None,
    visda: Annotated[bool, Option("--visda", help="Add VisDA, which is large.")] = False,
) -> None:
    """In a project, write both papers' tables to metrics/tables, measured beside published."""
    from protoadapt.params import load_params
    from protoadapt.stages.make_tables import make_tables

    make_tables(load_params(), datasets or [], visda)


@app.command("ui")
def ui_command(port: Annotated[int, Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000) -> None:
    """Show the runs in this folder's mlflow.db."""
    from protoadapt.project import serve_runs

    serve_runs(port)


def main(arguments: list[str] | None = None) -> None:
    """Always exits."""
    with as_program():
        app(arguments, prog_name="protoadapt")


def _options(context: Context, *others: str) -> dict[str, Any]:
    """Those of the command that the Python API takes, by the same names."""
    return {key: value for key, value in context.params.items() if key not in ("out", "overwrite", *others)}


def _params(settings: list[str]) -> dict[str, str]:
    for setting in settings:
        if "=" not in setting:
            raise InputError(f"--set takes NAME=VALUE, not {setting!r}")
    return {name.strip(): value.strip() for name, _, value in (each.partition("=") for each in settings)}


def _show_labels(table: Any, scores: dict[str, float]) -> None:
    from protoadapt.scores import score_titles

    count, unknown = (table["label"] != "").sum(), (table["label"] == UNKNOWN_NAME).sum()
    share = f", {unknown:,} ({unknown / count:.1%}) as unknown" if unknown else ""
    print(f"Labelled {counted(count, 'image')}{share}.")
    if titled := [f"{title} {value:.1f}%" for title, value in score_titles(scores).items()]:
        print(f"Against their own labels: {', '.join(titled)}.")


def _show_verdict(run: Any, folder: Path, is_reviewed: bool = False) -> None:
    """The report has the reasons too."""
    from protoadapt.run.verdict import EXPORT, REVIEW, verdict

    found = verdict(run.summary, run.table)
    if is_reviewed and found.command == REVIEW:
        found = found._replace(advice="Review it again to go on, or take the labels away:", command=EXPORT)
    print("", found.headline, *found.missing, found.advice, sep="\n")
    if found.command:
        print(f"  {found.command_for(folder)}")


def _show_groups(groups: list[dict[str, Any]]) -> None:
    if groups:
        largest = f"; the {MAX_GROUPS_SHOWN} largest" * (len(groups) > MAX_GROUPS_SHOWN)
        print(f"The unknowns form {counted(len(groups), 'group')}{largest}:")
    for group in groups[:MAX_GROUPS_SHOWN]:
        name = f", perhaps {group['suggested_name']!r}" * bool(group["suggested_name"])
        size = counted(group["size"], "image")
        print(f"  group {group['unknown_group']}: {size}{name}, nearest to {group['nearest_class']}")
