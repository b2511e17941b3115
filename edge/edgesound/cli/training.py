"""The `train` commands."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from edgesound.cli.options import (
    AudioDirectory,
    LabelColumn,
    LabelPaths,
    ModelsDirectory,
    Renames,
    require_extra,
)
from edgesound.common.paths import get_default_models_directory

app = typer.Typer(no_args_is_help=True, help="Train a model on local recordings.")

OutputDirectory = Annotated[
    Path,
    Option(
        "--out",
        "-o",
        metavar="DIR",
        help="Write the trained bundle to this directory, for use as models_dir.",
    ),
]
Classes = Annotated[
    list[str] | None,
    Option("--class", metavar="LABEL", help="Train only this class. This option may be repeated."),
]
BackgroundPaths = Annotated[
    list[Path] | None,
    Option(
        "--background",
        metavar="PATH",
        help="Add these recordings, which contain none of the classes, as negative "
        "examples. This option may be repeated.",
    ),
]
SkipRare = Annotated[
    bool,
    Option(
        "--skip-rare",
        help="Skip classes with fewer than three recordings outside the test split, "
        "instead of failing.",
    ),
]
UseSecondary = Annotated[
    bool, Option("--secondary/--no-secondary", help="Count secondary labels as present.")
]
AmbiencePaths = Annotated[
    list[Path] | None,
    Option(
        "--ambience",
        metavar="PATH",
        help="Mix training examples into these recordings of a site's ordinary sound. This "
        "option may be repeated.",
    ),
]
StepCount = Annotated[int, Option("--steps", min=1, help="Train on this many batches in each run.")]
BatchSize = Annotated[
    int, Option("--batch", min=2, max=1024, help="Put this many examples in each batch.")
]
ReuseCount = Annotated[
    int,
    Option(
        "--reuse",
        min=1,
        max=64,
        help="Train on each generated example this many times on average, which saves CPU time "
        "and needs up to 4 GB of memory.",
    ),
]
Seed = Annotated[int, Option("--seed", min=0, help="Seed the random number generators.")]
WorkerCount = Annotated[
    int | None,
    Option(
        "--workers",
        min=1,
        max=256,
        help="Generate training examples in this many processes. The default depends on "
        "the CPU count.",
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing bundle in --out.")]


class Architecture(str, Enum):
    birdnet = "birdnet"
    cnn10 = "cnn10"
    gunshot = "gunshot"


@app.command("head")
def train_head(
    label_paths: LabelPaths,
    output_directory: OutputDirectory,
    architecture: Annotated[
        Architecture,
        Option("--model", case_sensitive=False, help="Train the head on this model's embeddings."),
    ] = Architecture.birdnet,
    models_directory: ModelsDirectory = None,
    classes: Classes = None,
    background_paths: BackgroundPaths = None,
    unlabelled_paths: Annotated[
        list[Path] | None,
        Option(
            "--unlabelled",
            metavar="PATH",
            help="Use these ordinary recordings, in which the classes are rare, as negative "
            "examples and to measure false detections. This option may be repeated.",
        ),
    ] = None,
    use_secondary: UseSecondary = True,
    skip_rare: SkipRare = False,
    label_column: LabelColumn = None,
    audio_directory: AudioDirectory = None,
    renames: Renames = None,
    overwrite: Overwrite = False,
) -> None:
    """Add or correct classes by training only a model's last layer."""
    require_extra("evaluate")
    from edgesound_convert.labelled.loader import LabelSources
    from edgesound_convert.train import head
    from edgesound_convert.train.dataset import DatasetOptions

    dataset_options = DatasetOptions(
        sources=LabelSources(label_paths, label_column, audio_directory, renames or ()),
        classes=classes or (),
        skip_rare=skip_rare,
        use_secondary=use_secondary,
        background=background_paths or (),
        unlabelled=unlabelled_paths or (),
    )
    models_directory = models_directory or get_default_models_directory()
    head.train_head(
        dataset_options, architecture.value, models_directory, output_directory, overwrite=overwrite
    )


@app.command("soundscape")
def train_soundscape(
    label_paths: LabelPaths,
    output_directory: OutputDirectory,
    checkpoint_path: Annotated[
        Path | None,
        Option(
            "--from",
            metavar="PATH",
            help="Fine-tune this PANNs checkpoint, autrainer directory or earlier run's "
            "cnn10.npz, instead of training from scratch.",
        ),
    ] = None,
    width: Annotated[
        float | None,
        Option(
            "--width",
            min=0.05,
            max=2,
            help="When training from scratch, scale the channel counts of PANNs' CNN10 by this "
            "factor. The default is 0.25.",
        ),
    ] = None,
    teachers: Annotated[
        list[str] | None,
        Option(
            "--teacher",
            metavar="MODEL",
            help="Distill from this model: birdnet, cnn10, a bundle directory or "
            "yamnet.tflite. This option may be repeated.",
        ),
    ] = None,
    unlabelled_paths: Annotated[
        list[Path] | None,
        Option(
            "--unlabelled",
            metavar="PATH",
            help="Also train on these recordings, with the teacher's scores as labels. This "
            "option may be repeated.",
        ),
    ] = None,
    step_count: StepCount = 2000,
    batch_size: BatchSize = 32,
    learning_rate: Annotated[
        float | None,
        Option(
            "--learning-rate",
            min=1e-7,
            max=1,
            help="Set the peak learning rate. The default is 0.005 from scratch, and 0.0003 "
            "with --from.",
        ),
    ] = None,
    run_count: Annotated[
        int,
        Option(
            "--runs",
            min=1,
            max=20,
            help="Train this many runs, and average their weights if that validates better.",
        ),
    ] = 1,
    mixture_fraction: Annotated[
        float,
        Option(
            "--mixer",
            min=0,
            max=1,
            help="Make this fraction of the training examples by mixing recordings.",
        ),
    ] = 0.25,
    ambience_paths: AmbiencePaths = None,
    distance_fraction: Annotated[
        float,
        Option(
            "--distance",
            min=0,
            max=1,
            help="Simulate distance for this fraction of the sounds, by low-pass filtering and "
            "reverberation.",
        ),
    ] = 0,
    emphasized_labels: Annotated[
        list[str] | None,
        Option(
            "--emphasize",
            metavar="LABEL",
            help="Draw this label more often: all such labels share 40% of the examples. This "
            "option may be repeated.",
        ),
    ] = None,
    use_low_bands: Annotated[
        bool,
        Option(
            "--low-bands",
            help="When training from scratch, put 25 of the 64 bands under 1 kHz instead of 17.",
        ),
    ] = False,
    frozen_block_count: Annotated[
        int,
        Option(
            "--freeze",
            min=0,
            max=4,
            help="With --from, keep this many of the four convolution blocks unchanged, which "
            "is faster.",
        ),
    ] = 0,
    reuse_count: ReuseCount = 1,
    with_silence: Annotated[
        bool, Option("--silence/--no-silence", help="Also train a silence class.")
    ] = True,
    use_bfloat16: Annotated[
        bool,
        Option(
            "--bfloat16",
            help="Train in bfloat16, which is faster on recent GPUs and on CPUs with avx512_bf16.",
        ),
    ] = False,
    seed: Seed = 0,
    worker_count: WorkerCount = None,
    models_directory: ModelsDirectory = None,
    classes: Classes = None,
    background_paths: BackgroundPaths = None,
    use_secondary: UseSecondary = True,
    skip_rare: SkipRare = False,
    label_column: LabelColumn = None,
    audio_directory: AudioDirectory = None,
    renames: Renames = None,
    overwrite: Overwrite = False,
) -> None:
    """Train every layer of a CNN10 soundscape model.

    After an interruption, run the same command again to resume.
    """
    require_extra("train")
    from edgesound_convert.labelled.loader import LabelSources
    from edgesound_convert.train import soundscape
    from edgesound_convert.train.dataset import DatasetOptions

    dataset_options = DatasetOptions(
        sources=LabelSources(label_paths, label_column, audio_directory, renames or ()),
        classes=classes or (),
        skip_rare=skip_rare,
        use_secondary=use_secondary,
        background=background_paths or (),
        unlabelled=unlabelled_paths or (),
        ambience=ambience_paths or (),
    )
    training_options = soundscape.TrainingOptions(
        start=checkpoint_path,
        width=width,
        teachers=teachers or (),
        steps=step_count,
        batch_size=batch_size,
        learning_rate=learning_rate,
        runs=run_count,
        mixer=mixture_fraction,
        silence=with_silence,
        bfloat16=use_bfloat16,
        seed=seed,
        workers=worker_count,
        distance=distance_fraction,
        emphasized_labels=emphasized_labels or (),
        reuse=reuse_count,
        low_bands=use_low_bands,
        frozen_blocks=frozen_block_count,
    )
    models_directory = models_directory or get_default_models_directory()
    soundscape.train_soundscape(
        dataset_options, training_options, models_directory, output_directory, overwrite=overwrite
    )


@app.command("gunshot")
def train_gunshot(
    label_paths: LabelPaths,
    output_directory: OutputDirectory,
    ambience_paths: AmbiencePaths = None,
    step_count: StepCount = 2500,
    batch_size: BatchSize = 64,
    reuse_count: ReuseCount = 3,
    seed: Seed = 0,
    worker_count: WorkerCount = None,
    models_directory: ModelsDirectory = None,
    background_paths: BackgroundPaths = None,
    label_column: LabelColumn = None,
    audio_directory: AudioDirectory = None,
    renames: Renames = None,
    overwrite: Overwrite = False,
) -> None:
    """Train the gunshot network on recordings labelled gunshot and on all others.

    After an interruption, run the same command again to resume.
    """
    require_extra("train")
    from edgesound_convert.labelled.loader import LabelSources
    from edgesound_convert.train import gunshot
    from edgesound_convert.train.dataset import DatasetOptions

    dataset_options = DatasetOptions(
        sources=LabelSources(label_paths, label_column, audio_directory, renames or ()),
        background=background_paths or (),
        ambience=ambience_paths or (),
    )
    training_options = gunshot.GunshotOptions(
        steps=step_count, batch_size=batch_size, reuse=reuse_count, seed=seed, workers=worker_count
    )
    models_directory = models_directory or get_default_models_directory()
    gunshot.train_gunshot(
        dataset_options, training_options, models_directory, output_directory, overwrite=overwrite
    )
