from pathlib import Path

import pytest

RECIPE = """
import click
import toolkit

@click.command()
@click.option("-s", "--size", type=int)
@click.option("--tag", multiple=True)
@click.option("--loud", is_flag=True)
@click.option("--fast/--slow")
def echo(size, tag, loud, fast):
    click.echo(f"{size} {tag}")

@toolkit.hookimpl
def toolkit_recipes():
    return [echo]
"""


@pytest.mark.parametrize(
    "line",
    [
        "fit storms.csv -o model --target hail --target cape",
        "fit storms.csv -o model --target hail --output other",
        "verify storms.csv --observed hail --forecast cape --forecast=shear",
        "predict model storms.csv --sep , --sep ';'",
        "recipe hail-ga --seed 1 --seed 2",
        "--plugin mine.py recipe echo -s 1 --size 2",
        "--plugin mine.py recipe echo --fast --slow",
    ],
)
def test_an_option_given_twice_is_refused(cli, line):
    Path("mine.py").write_text(RECIPE)
    assert "more than once" in cli.error(line)


def test_repeats_that_lose_nothing_are_accepted(cli):
    Path("mine.py").write_text(RECIPE)
    result = cli.ok("--plugin mine.py recipe echo --tag -s --tag b -s 1 --loud --loud")
    assert result.stdout == "1 ('-s', 'b')\n"
