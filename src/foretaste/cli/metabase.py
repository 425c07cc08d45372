"""The `foretaste metabase` commands: build, show and train."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foretaste.cli.options import Device, Executor, Force, Jobs, Json, Seed
from foretaste.cli.output import print_fields, print_json, print_message
from foretaste.cli.output_paths import check_output
from foretaste.exceptions import SettingError

if TYPE_CHECKING:
    from foretaste.learners.search_space import Candidate

_N_SHOWN_CONFIGS = 5

app = typer.Typer(no_args_is_help=True, help="Build or inspect a meta-base, or train an encoder.")

MatchPatterns = Annotated[
    list[str] | None,
    typer.Option(metavar="GLOB", help="Use only paths that end in this pattern. Repeatable."),
]


class TrainableEncoder(StrEnum):
    liltab = "liltab"
    dataset2vec = "dataset2vec"
    transfer = "transfer"


@app.command()
def build(
    directory: Annotated[
        Path,
        typer.Argument(
            metavar="DIRECTORY",
            exists=True,
            file_okay=False,
            help="Tables whose last column is the target, or a manifest.csv that lists them.",
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The meta-base file to create or extend.")
    ] = Path("my.metabase"),
    match: MatchPatterns = None,
    learner: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Measure this learner. Repeatable.")
    ] = None,
    encoder: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Embed with this trained encoder. Repeatable."),
    ] = None,
    jobs: Jobs = None,
    executor: Executor = "local",
    json: Json = False,
) -> None:
    """Measure configurations on a directory of datasets. Run it again to resume."""
    from foretaste.embeddings import ENCODER_NAMES, load_encoder
    from foretaste.fitting.config import count_nodes_and_threads
    from foretaste.meta_training.building import build_metabase
    from foretaste.meta_training.corpus import find_corpus_entries

    encoders = [load_encoder(source) for source in (*ENCODER_NAMES, *(encoder or ()))]
    entries = find_corpus_entries(directory, match)
    check_output(out, True, [directory, *(encoder or ()), *(entry.path for entry in entries)])
    _, n_jobs = count_nodes_and_threads(executor, jobs or -1)
    build_metabase(entries, out, learner or None, encoders, n_jobs, print_message, executor)
    show(out, json)


@app.command()
def show(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE", exists=True, dir_okay=False, help="Default: the bundled meta-base."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Summarize a meta-base, and list its top-ranked configurations."""
    from foretaste.warmstart import MetaBase

    metabase = MetaBase.of(path)
    top_configs = {
        str(config_id): _describe_candidate(metabase.candidates.get(config_id))
        for config_id in metabase.suggest(_N_SHOWN_CONFIGS)
    }
    contents = {
        "tasks": metabase.tasks,
        "families": tuple(dict.fromkeys(metabase.families)),
        "configs": metabase.configs,
    }
    if json:
        print_json({**contents, "encoders": list(metabase.embeddings), "first": top_configs})
        return
    counts = {name: len(items) for name, items in contents.items()}
    print_fields({**counts, "encoders": ", ".join(metabase.embeddings) or "none"})
    print("\nTop-ranked configurations:")
    print_fields({config_id: _format_config(config) for config_id, config in top_configs.items()})


def _describe_candidate(candidate: Candidate | None) -> dict[str, Any]:
    if candidate is None:  # the meta-base was created from a score table
        return {}
    features = str(candidate.preprocessing)
    return {"learner": candidate.learner, "features": features, **candidate.params}


def _format_config(config: dict[str, Any]) -> str:
    """Omit the learner, which the config id already names."""
    return ", ".join(f"{key}={value}" for key, value in config.items() if key != "learner")


@app.command()
def train(
    encoder: Annotated[TrainableEncoder, typer.Argument(help="The encoder to train.")],
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE",
            exists=True,
            help="A directory of datasets; for transfer, a meta-base.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to save the weights to.")],
    match: MatchPatterns = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The maximum number of epochs.")
    ] = None,
    device: Device = "cpu",
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Train an encoder on your datasets. Requires the `train` extra."""
    check_output(out, force, [source])
    if source.is_dir() == (encoder == TrainableEncoder.transfer):
        expected = "a meta-base file" if source.is_dir() else "a directory of datasets"
        raise SettingError(f"SOURCE must be {expected} for the {encoder} encoder, not {source}.")

    from foretaste.embeddings import Encoder, save_encoder
    from foretaste.meta_training.corpus import find_corpus_entries
    from foretaste.meta_training.encoders import train_encoder_on_corpus, train_encoder_on_metabase
    from foretaste.meta_training.training_loop import use_device
    from foretaste.warmstart import MetaBase

    trained_encoder: Encoder
    with use_device(device):
        if encoder == TrainableEncoder.transfer:
            trained_encoder = train_encoder_on_metabase(
                MetaBase.load(source), epochs, seed, print_message
            )
        else:
            entries = find_corpus_entries(source, match)
            check_output(out, force, [entry.path for entry in entries])
            trained_encoder = train_encoder_on_corpus(encoder, entries, epochs, seed, print_message)
    save_encoder(trained_encoder, out)
    print_message(f"Saved the weights to {out}.")
