"""The flags that several commands have."""

from __future__ import annotations

import argparse

from pydantic import Field

from spark_eval.cli.config.fields import ConfigSection
from spark_eval.cli.config.flags import add_config_flags, add_flag, add_flags
from spark_eval.cli.config.jobs import RunJob
from spark_eval.cli.config.sections import InputSection, SelectSection, StoreSection


def add_input(parser: argparse.ArgumentParser) -> None:
    add_config_flags(parser)
    add_flag(parser, "INPUT", ("input", "path"), InputSection.model_fields["path"])
    add_flags(parser, "input", InputSection, but=["path"])


def add_input_and_output(
    parser: argparse.ArgumentParser, section: type[ConfigSection] = StoreSection
) -> None:
    add_input(parser)
    output = parser.add_argument_group("output")
    add_flag(output, "--output", ("output", "path"), section.model_fields["path"])
    add_flag(output, "--if-exists", ("output", "if_exists"), section.model_fields["if_exists"])


def add_choice_and_run(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, "select", SelectSection, but=["baseline"])
    add_flags(parser, None, RunJob)


def add_further_tables(parser: argparse.ArgumentParser) -> None:
    for name, meaning in (
        ("truth", "labels in a second table, joined on --key, on --query, or on --series and --time"),
        ("history", "for forecasts, the table of the series' past"),
    ):
        add_flag(parser, f"--{name}", (name, "path"), Field(description=meaning))
