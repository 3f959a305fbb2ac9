"""Click parameters from the fields of a job."""

from typing import Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from recsys_spark.cli.job import Job
from recsys_spark.ingest.options import ReadOptions


class JobCommand(click.Command):
    """Lists the reading options, which most commands share, after the command's own."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, reading in (("Options", False), ("Reading options", True)):
            chosen = [p for p in self.get_params(ctx) if (p.name in ReadOptions.model_fields) == reading]
            if records := [
                r for p in chosen if isinstance(p, click.Option) and (r := p.get_help_record(ctx))
            ]:
                with formatter.section(title):
                    formatter.write_dl(records)


def parameters(job: type[Job]) -> list[click.Parameter]:
    """Nothing is required or has a default here, since a configuration file may supply it."""
    own = [name for name in job.model_fields if name not in Job.model_fields and name not in job.arguments]
    common = [*["out_option"] * job.writes_table(), "overwrite", "work_dir"]
    fields = {name: job.model_fields[name] for name in [*own, *common]}
    fields |= ReadOptions.model_fields if job.reads else {}
    return [
        *(click.Argument([name], required=False, metavar=name.upper()) for name in job.arguments),
        *(_option(name, field, name in job.locations()) for name, field in fields.items()),
        click.Option(["--config"], metavar="FILE", help="A TOML file of arguments, which flags override."),
        click.Option(
            ["--remote"],
            metavar="URL",
            help="A Spark Connect server to run on: sc://HOST:PORT. Default: SPARK_REMOTE, if it is set.",
        ),
        click.Option(["--verbose"], is_flag=True, help="Show Spark's own log."),
    ]


def _option(name: str, field: FieldInfo, is_path: bool) -> click.Option:
    flag, kinds = name.replace("_", "-"), [field.annotation, *get_args(field.annotation)]
    text = field.description or ""
    if field.annotation is bool:
        return click.Option([f"--{flag}/--no-{flag}"], default=None, help=text)
    if field.is_required():
        text += " Required."
    elif field.default not in (None, []):
        text += f" Default: {field.default}."
    choices: list[Any] = next((list(get_args(kind)) for kind in kinds if get_origin(kind) is Literal), [])
    metavar = "|".join(choices) or (
        "PATH" if is_path else "N" if "int" in str(kinds) or float in kinds else "TEXT"
    )
    return click.Option(
        [f"--{flag}"], metavar=metavar, multiple=get_origin(field.annotation) is list, help=text
    )
