import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_svm import load
from bayes_svm.cli import main
from bayes_svm.cli.tables import read_table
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


def test_fit_then_predict_matches_columns_by_name(table, run):
    assert re.search(r"w\[town=(Zürich|Tromsø)\]", run(FIT + " --noise flip").out)
    table[["town", "mass", "dose"]].rename(columns=str.upper).assign(extra=1).to_csv("new.csv", index=False)
    result = predictions(run, "new.csv")
    assert list(result) == ["class", "p_ill", "low_ill", "high_ill", "p_well", "low_well", "high_well"]
    np.testing.assert_allclose(result["p_ill"], load("model.nc").predict_proba(table)[:, 0])
    assert (result["class"] == table["label"]).mean() > 0.65


@pytest.mark.parametrize(
    "write",
    [
        lambda t: t.to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
        lambda t: t.to_csv(index=False, sep="\t").encode("utf-16"),
        lambda t: t.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"),
        lambda t: ("Trial results,,,\nSpring\n\n" + t.to_csv(index=False).replace("\n", "\n\n", 3) + ",,,\n").encode(),
        lambda t: t.to_csv(index=False, decimal=",").encode(),
    ],
    ids=["semicolons", "utf-16", "bom", "title", "quoted commas"],
)
def test_files_as_people_save_them(table, run, tmp_path, write):
    run(FIT)
    expected = predictions(run)
    (tmp_path / "data.csv").write_bytes(write(table))
    pd.testing.assert_frame_equal(predictions(run), expected)
    run(FIT)
    pd.testing.assert_frame_equal(predictions(run), expected)


@given(
    st.lists(st.floats(-1e7, 1e7).map(lambda x: round(x, 2)), min_size=3, max_size=9),
    st.sampled_from([",", ";", "\t", "|"]),
    st.sampled_from([".", ","]),
)
def test_numbers_survive_any_separator_and_decimal_mark(tmp_path_factory, values, separator, mark):
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    cells = [f"{x:,.2f}".translate(str.maketrans(".,", ",." if mark == "," else ".,")) for x in values]
    pd.DataFrame({"x": cells, "label": "a", "other": 1}).to_csv(path, sep=separator, index=False)
    assert read_table(path, ["label"], None)["x"].astype(float).tolist() == values


def test_empty_cells_and_unseen_categories_keep_their_rows(table, run):
    table.loc[:4, "mass"] = np.nan
    table.to_csv("data.csv", index=False)
    assert "w[mass is empty]" in run(FIT).out
    table.assign(town="Oslo", dose="").to_csv("new.csv", index=False)
    output = run("predict model.nc new.csv")
    assert len(output.out.splitlines()) == 61
    assert "unseen" in output.err
    assert "median" in output.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(dose=["high", *t["dose"][1:]]), "'dose' should hold numbers, but has 'high' in line 2"),
        (lambda t: t.assign(dose="$" + t["dose"].astype(str)), "'dose' should hold numbers"),
        (lambda t: t.assign(who=[f"P{i}" for i in range(60)]), "'who' has 60 different texts"),
        (lambda t: t.assign(patient_id=range(60)), "looks like an ID"),
        (lambda t: t.assign(label=["", *t["label"][1:]]), "lacks a label: '' in line 2"),
        (lambda t: t.assign(label=range(60)), "--regression"),
        (lambda t: t.assign(label="ill"), "only one class"),
        (lambda t: t.assign(dose="1,234", mass=1), "ambiguous"),
        (lambda t: t.assign(dose="48.137", mass="20,5"), "'48.137' is ambiguous"),
        (lambda t: t.assign(label=["O"] + [0, 1] * 29 + [1]), "'O' in line 2"),
        (lambda t: t.drop(columns="label"), "no column 'label'"),
        (lambda t: t[:0], "no rows"),
    ],
)
def test_doubtful_files_are_refused_in_one_line(table, refused, change, message):
    change(table).to_csv("data.csv", index=False)
    assert message in refused(FIT)


def test_groups_and_dates(table, run, refused):
    days = pd.date_range("2024-01-01", periods=60).astype(str)
    table.assign(who=[f"P{i // 3}" for i in range(60)], seen=days).to_csv("data.csv", index=False)
    output = run(FIT + " --groups WHO --loss hinge").out
    assert all(part in output for part in ("groups: 20", "loss: hinge", "w[seen: cos of week]"))
    assert "who=" not in output
    table.assign(seen=days).to_csv("new.csv", index=False)
    assert len(predictions(run, "new.csv")) == 60
    table.assign(seen="03/04/2024").to_csv("new.csv", index=False)
    assert "should hold dates" in refused("predict model.nc new.csv")


def test_labels_and_codes_come_back_as_given(table, run):
    for names in (["007", "010"], ["AA", "Aa"]):
        table.replace({"ill": names[0], "well": names[1]}).to_csv("data.csv", index=False)
        run(FIT)
        assert load("model.nc").classes_.tolist() == names


def test_a_row_that_holds_the_targets_name_is_not_the_header(table, run):
    table.replace({"ill": "label"}).rename(columns={"dose": ""}).to_csv("data.csv", index=False)
    assert "rows: 60" in run(FIT).out


def test_the_training_data_is_kept_only_on_request(table, run):
    assert "holds no training rows" in run(FIT).err
    with pytest.raises(ValueError, match="--keep-data"):
        load("model.nc").loo()
    message = run(FIT + " --kernel rbf").err
    assert f"{load('model.nc').basis_size_} training rows" in message
    assert "holds the training data" in run(FIT + " --keep-data").err
    assert load("model.nc").loo().n_data_points == 60


def test_inputs_are_never_overwritten(table, run, refused, tmp_path):
    run(FIT)
    (tmp_path / "link.csv").symlink_to("data.csv")
    for command in (
        "fit data.csv --target label --out link.csv",
        "fit data.csv --target label --out m.nc --report m.nc",
        "predict model.nc data.csv --out data.csv",
        "predict model.nc data.csv --out model.nc",
    ):
        assert "would overwrite" in refused(command)
    assert "not a bayes_svm model" in refused("predict data.csv data.csv")


def test_labels_cannot_become_formulas(table, run):
    table.replace({"ill": "=1+1", "well": "@A1"}).to_csv("data.csv", index=False)
    run(FIT + " --ignore town")
    assert set(predictions(run)["class"]) == {"'=1+1", "'@A1"}


def test_regression_and_calibration(table, run):
    run("fit data.csv --target mass --regression --out model.nc")
    result = predictions(run)
    assert (result["low"] < result["mean_low"]).all()
    assert table["mass"].between(result["low"], result["high"]).mean() > 0.85
    assert "margin" in run("calibrate data.csv --score dose --target label --out model.nc").err
    assert predictions(run)["p_ill"].corr(table["dose"]) > 0.9


def test_the_demo(run, tmp_path):
    output = run(f"demo --report {tmp_path / 'demo.html'}").out
    assert all(part in output for part in ("hdi95_lb", "r_hat", "Converged", "SVC", "disagree"))
    assert (tmp_path / "demo.html").exists()


def test_help_imports_nothing_heavy():
    program = "import sys, bayes_svm.cli as c; c._parser().format_help(); assert 'numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
