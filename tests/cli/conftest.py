import io

import numpy as np
import pandas as pd
import pytest

from bayes_svm.cli import main
from tests.helpers import logistic_rows

FIT = "fit data.csv --target label --out model.nc --seed 0 --kernel linear"


@pytest.fixture
def table(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = logistic_rows(rng, 60, 2)
    town = rng.choice(["Zürich", "São Paulo", "Tromsø"], 60)
    table = pd.DataFrame(
        {"dose": X[:, 0].round(2), "mass": X[:, 1].round(2), "town": town, "label": np.where(y, "ill", "well")}
    )
    table.to_csv("data.csv", index=False)
    return table


@pytest.fixture
def run(capsys):
    def run(command):
        code, output = main(command.split()), capsys.readouterr()
        assert code == 0, output.err
        assert "deprecated" not in output.err  # The command shows any library's warnings to the user.
        return output

    return run


@pytest.fixture
def refused(capsys):
    def refused(command):
        assert main(command.split()) == 1
        output = capsys.readouterr()
        assert not output.out
        assert output.err.count("error:") == 1
        return output.err.splitlines()[-1]

    return refused


def predictions(run, data="data.csv"):
    return pd.read_csv(io.StringIO(run(f"predict model.nc {data}").out))
