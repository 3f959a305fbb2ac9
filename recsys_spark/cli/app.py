"""The `recsys-spark` command."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, get_origin

import click

from recsys_spark.cli.commands.audience import Audience
from recsys_spark.cli.commands.cluster import Cluster
from recsys_spark.cli.commands.describe import Describe
from recsys_spark.cli.commands.evaluate import Evaluate
from recsys_spark.cli.commands.generate import Generate
from recsys_spark.cli.commands.models import list_models
from recsys_spark.cli.commands.predict import Predict
from recsys_spark.cli.commands.recommend import Recommend
from recsys_spark.cli.commands.run import Run
from recsys_spark.cli.commands.similar import Similar
from recsys_spark.cli.commands.svd import Svd
from recsys_spark.cli.commands.train import Train
from recsys_spark.cli.commands.tune import Tune
from recsys_spark.cli.commands.update import Update
from recsys_spark.cli.config import Config, load_config
from recsys_spark.cli.flags import JobCommand, parameters
from recsys_spark.cli.job import Job
from recsys_spark.errors import InputError, naming_flags
from recsys_spark.ingest.options import ReadOptions
from recsys_spark.store.addresses import names_table, options_of

JOBS: dict[str, type[Job]] = {
    job.name: job
    for job in (
        Run,
        Describe,
        Train,
        Update,
        Svd,
        Recommend,
        Audience,
        Predict,
        Similar,
        Cluster,
        Evaluate,
        Tune,
        Generate,
    )
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit with 0 when done, 2 when the input or the call is wrong, and 1 on anything else."""
    group = click.Group(
        "recsys-spark",
        help="Recommenders on Spark: a rating log in, top-N lists and an honest evaluation out.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    click.version_option(package_name="recsys-spark")(group)
    group.add_command(list_models)
    for name, job in JOBS.items():
        group.add_command(
            JobCommand(name, params=parameters(job), callback=partial(_launch, job), help=job.__doc__)
        )
    try:
        with naming_flags():
            group.main(arguments, prog_name="recsys-spark")
    except InputError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)


def submit(name: str) -> None:
    """What `spark-submit jobs/NAME.py` runs."""
    main([name, *sys.argv[1:]])


def _launch(kind: type[Job], /, config: str | None, remote: str | None, verbose: bool, **flags: Any) -> None:
    settings = load_config(config, kind, JOBS) if config else Config()
    job = _build(
        kind, settings.values | {name: value for name, value in flags.items() if value not in (None, ())}
    )
    _check_out(job)
    job.prepare()
    click.get_current_context().obj = job

    from recsys_spark.cli.execution import execute

    execute(job, settings.spark | ({"spark.remote": remote} if remote else {}), verbose)


def _check_out(job: Job) -> None:
    if names_table(job.output) and not job.writes_table():
        raise InputError(
            f"{job.name} writes a folder, so its --out cannot be a table.\n"
            "For lists in a table, save a model in a folder, and give the table to `recommend`."
        )
    options_of(job.output, job.out_option)


def _build(kind: type[Job], values: dict[str, Any]) -> Job:
    for name, field in kind.model_fields.items():
        if field.is_required() and name not in values:
            wanted = name.upper() if name in kind.arguments else f"--{name.replace('_', '-')}"
            raise InputError(f"{kind.name} needs {wanted}. See: recsys-spark {kind.name} --help")
        if get_origin(field.annotation) is list and isinstance(values.get(name), str):
            values[name] = [values[name]]
    reading = {name: values.pop(name) for name in ReadOptions.model_fields if name in values}
    ReadOptions.of(reading)
    return kind(reading=reading, **values)
