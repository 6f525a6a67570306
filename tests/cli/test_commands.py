import io
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from bayes_svm import load
from tests.cli.conftest import FIT, predictions


def test_fit_then_predict_matches_columns_by_name(table, run):
    assert re.search(r"w\[town=(Zürich|Tromsø)\]", run(FIT + " --noise flip").out)
    table[["town", "mass", "dose"]].rename(columns=str.upper).assign(extra=1).to_csv("new.csv", index=False)
    result = predictions(run, "new.csv")
    assert list(result) == ["class", "p_ill", "low_ill", "high_ill", "p_well", "low_well", "high_well"]
    np.testing.assert_allclose(result["p_ill"], load("model.nc").predict_proba(table)[:, 0])
    assert (result["class"] == table["label"]).mean() > 0.65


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
        (lambda t: t.assign(patient_id=np.arange(60) // 3), "repeats (--groups patient_id)"),
        (lambda t: t.assign(PatientID=[f"P{i // 3}" for i in range(60)]), "repeats (--groups PatientID)"),
        (lambda t: t.sort_values("label").assign(rownames=range(7, 67)), "'rownames' looks like an ID"),
        (lambda t: t.sort_values("label").assign(obs=range(1, 61)), "'obs' counts the rows"),
        (lambda t: t.assign(id=range(60), **{"full name": [f"P{i}" for i in range(60)]}), "--ignore id 'full name'"),
        (lambda t: t.assign(label=["", *t["label"][1:]]), "lacks a label: '' in line 2"),
        (lambda t: t.assign(label=range(60)), "--regression"),
        (lambda t: t.assign(label="ill"), "only one class"),
        (lambda t: t.assign(dose="1,234", mass=1), "ambiguous"),
        (lambda t: t.assign(dose="48.137", mass="20,5"), "'48.137' in line 2 is ambiguous"),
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
    for names in (["007", "010"], ["AA", "Aa"], ["1.1", "1.10"]):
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
    assert "Student-t" in run("fit data.csv --target mass --regression --likelihood student_t --out model.nc").out
    assert "margin" in run("calibrate data.csv --score dose --target label --out model.nc").err
    assert predictions(run)["p_ill"].corr(table["dose"]) > 0.9


def test_the_demo(run, tmp_path):
    output = run(f"demo --report {tmp_path / 'demo.html'}").out
    assert all(part in output for part in ("hdi95_lb", "r_hat", "Converged", "SVC", "disagree"))
    assert (tmp_path / "demo.html").exists()


def test_help_imports_nothing_heavy():
    program = "import sys, bayes_svm.cli as c; c._parser().format_help(); assert 'numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--noise-rate 0.1", "--noise-rate needs --noise"),
        ("--noise flip --noise-rate ill=0.1", "each of the classes ['ill', 'well']"),
        ("--noise relabel --noise-rate ill=0.1 --noise-rate well=0", "needs --noise flip"),
        ("--likelihood student_t", "needs --regression"),
        ("--regression --text town", "takes none of"),
        ("--consensus c.csv", "needs --votes or --trusted"),
    ],
)
def test_options_that_would_do_nothing_are_refused(table, refused, options, message):
    assert message in refused(f"{FIT} {options}")


def test_noise_rates_go_to_the_classes_named(table, run):
    run(FIT + " --noise flip --noise-rate WELL=0 --noise-rate ill=0.2")
    assert load("model.nc").noise.rate == [0.2, 0]
    assert "noise_rate[ill]" in run(FIT + " --noise flip-by-class").out


def test_kept_columns_come_first_and_unchanged(table, run):
    run(FIT)
    ids = ["007", "1,234", "-5", "=A1", "1.10", "NA"] * 10
    table.assign(ref=ids, **{"class": "x"}).to_csv("new.csv", index=False)
    output = run("predict model.nc new.csv --keep REF --keep class").out
    result = pd.read_csv(io.StringIO(output), dtype=str, keep_default_na=False)
    assert list(result)[:3] == ["ref", "class (given)", "class"]
    assert result["ref"].tolist() == [x.replace("=", "'=") for x in ids]


@pytest.mark.parametrize("vocabulary", [20, 2000])
def test_a_text_column_beside_others(table, run, rng, vocabulary):
    cues = table["label"].map({"ill": "fever", "well": "rested"})
    notes = [" ".join([cue, *(f"w{k}" for k in rng.integers(vocabulary, size=12))]) for cue in cues]
    table.assign(note=notes).to_csv("data.csv", index=False)
    output = run(FIT + " --text note --report report.html")
    assert "w[fever]" in output.out
    assert "every word" in output.err
    pd.DataFrame({"NOTE": ["A fever.", "Rested!"], "town": "Tromsø", "mass": 0, "dose": 0}).to_csv("new.csv")
    assert predictions(run, "new.csv")["class"].tolist() == ["ill", "well"]
    expected = load("model.nc").predict_proba(pd.read_csv("data.csv").drop(columns="label"))[:, 0]
    np.testing.assert_allclose(predictions(run)["p_ill"], expected)


def test_output_to_a_stream_is_appended_or_piped(table, run, tmp_path):
    run(FIT)
    expected, log = run("predict model.nc data.csv").out, tmp_path / "log.txt"
    log.write_text("earlier\n")
    with log.open("a") as appended:
        standard = os.dup(1)
        os.dup2(appended.fileno(), 1)
        try:
            run("predict model.nc data.csv --out /dev/stdout")
        finally:
            os.dup2(standard, 1)
            os.close(standard)
    assert log.read_text() == "earlier\n" + expected
    reading, writing = os.pipe()
    run(f"predict model.nc data.csv --out /dev/fd/{writing}")
    os.close(writing)
    with os.fdopen(reading) as pipe:
        assert pipe.read() == expected
