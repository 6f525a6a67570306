import csv
import gzip
import io
import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

from bayes_svm import load
from bayes_svm.cli import formats
from bayes_svm.cli.numbers import with_plain_numbers
from bayes_svm.cli.tables import read_table
from tests.cli.conftest import FIT, predictions


def workbook(table, sheets=("Trial",)):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as book:
        pd.DataFrame({"Notes": ["Spring"]}).to_excel(book, sheet_name="About")
        for name in sheets:
            table.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
    return content.getvalue()


@pytest.mark.parametrize(
    "write",
    [
        lambda t: t.to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
        lambda t: t.to_csv(index=False, sep="\t").encode("utf-16"),
        lambda t: t.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"),
        lambda t: ("Trial results,,,\nSpring\n\n" + t.to_csv(index=False).replace("\n", "\n\n", 3) + ",,,\n").encode(),
        lambda t: t.to_csv(index=False, decimal=",").encode(),
        lambda t: t.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC).encode(),
        lambda t: t.to_csv(index_label=False, quoting=csv.QUOTE_NONNUMERIC).encode(),
        workbook,
        lambda t: t.astype({"town": "category"}).set_axis(t.index[::-1].tolist()).to_parquet(),
    ],
    ids=["semicolons", "utf-16", "bom", "title", "quoted commas", "R", "R with commas", "xlsx", "Parquet"],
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
    table, style = read_table(path, ["label"])
    assert with_plain_numbers(table, ["x"], style, None)[0]["x"].astype(float).tolist() == values


def test_a_gzipped_file(table, run, refused):
    run(FIT)
    packed = gzip.compress(Path("data.csv").read_bytes())
    Path("data.csv.gz").write_bytes(packed)
    pd.testing.assert_frame_equal(predictions(run, "data.csv.gz"), predictions(run))
    Path("data.csv.gz").write_bytes(packed[:-20])
    assert "data.csv.gz cannot be read" in refused("predict model.nc data.csv.gz")
    Path("data.csv").write_bytes(packed)
    assert "must end in .gz" in refused(FIT)


def test_a_workbook_names_its_sheets_and_lines(table, run, refused):
    Path("data.csv").write_bytes(workbook(table, ["Spring", "Autumn"]))
    assert "['Spring', 'Autumn']. Choose one with --sheet" in refused(FIT)
    assert "rows: 60" in run(FIT + " --sheet autumn").out
    Path("data.csv").write_bytes(workbook(table.assign(dose=["high", *table["dose"][1:]])))
    assert "'high' in line 4" in refused(FIT)


def test_a_cell_far_from_the_table_is_refused_before_the_sheet_is_laid_out(table, run, refused):
    assert "not a workbook" in refused(FIT + " --sheet Trial")
    book = openpyxl.load_workbook(io.BytesIO(workbook(table)))
    book["Trial"]["XFD1048576"].number_format = "0%"
    book.save("data.csv")
    assert "rows: 60" in run(FIT).out
    book["Trial"]["XFD1048576"] = "x"
    book.save("data.csv")
    assert f"span {2**34 + 4:,} cells" in refused(FIT)


def test_a_workbooks_own_numbers_are_never_reread(table, run):
    Path("data.csv").write_bytes(workbook(table.assign(dose=[48.137, "NA"] * 30, mass="20,5")))
    read, style = read_table(Path("data.csv"), ["label"])
    plain = with_plain_numbers(read, ["dose", "mass"], style, None)[0]
    assert plain[["dose", "mass"]].astype(float).iloc[0].tolist() == [48.137, 20.5]


def test_libsvms_format(table, run, refused):
    X, y = table[["dose", "mass"]].to_numpy(), np.where(table["label"] == "ill", 1, -1)
    dump_svmlight_file(X, y, "data.svm", zero_based=False)
    run("fit data.svm --out model.nc --kernel linear --seed 0")
    expected = load("model.nc").predict_proba([[0, 0.5, 0], [0, 0, -1]])[:, 1]
    for lines in (["0 1:0.5"], ["0 1:0.5 9:3", "0 2:-1"]):  # Narrower than the training file, and wider.
        Path("new.svm").write_text("\n".join(lines))
        np.testing.assert_allclose(predictions(run, "new.svm")["p_1"], expected[: len(lines)])
    assert "For a table, pass --target" in refused("fit data.csv --out model.nc")
    Path("data.svm").write_text("1 2000000000:1\n-1 1:1")
    assert "the limit is" in refused("fit data.svm --out model.nc")


@pytest.mark.parametrize("name", ["data.csv.gz", "data.xlsx", "data.parquet"])
def test_the_limit_is_on_the_unpacked_size(table, refused, monkeypatch, name):
    long = pd.concat([table] * 30).assign(town="x" * 100)
    getattr(long, {"gz": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}[name.split(".")[-1]])(name)
    monkeypatch.setattr(formats, "LARGEST_FILE", 2 * Path(name).stat().st_size)
    assert "over the limit" in refused(FIT.replace("data.csv", name))


def test_a_model_remembers_its_files_code_page(table, run):
    table["town"] = np.where(table["label"] == "ill", "España", "Österreich")
    table[["dose", "town", "label"]].to_csv("data.csv", index=False, encoding="cp1252")
    run(FIT)
    Path("new.csv").write_bytes("dose,town\n0.1,España".encode("cp1252"))
    assert "unseen" not in run("predict model.nc new.csv").err
    table.replace({"España": "Łódź"}).to_csv("data.csv", index=False, encoding="cp1250")
    run(FIT + " --encoding cp1250")
    for encoding in ("cp1250", "utf-8"):
        Path("new.csv").write_bytes("dose,mass,town\n0,0,Łódź".encode(encoding))
        assert "unseen" not in run("predict model.nc new.csv").err


def test_a_model_remembers_its_files_decimal_mark(table, run):
    numbers = table[["dose", "mass"]].assign(dose=3000 + 1000 * table["dose"])
    written = numbers.map(lambda x: f"{x:,.2f}".translate(str.maketrans(".,", ",.")))
    written.join(table["label"]).to_csv("data.csv", index=False, sep="\t")
    run(FIT)
    for content, dose in [("DOSE\tmass\n3.500\t1", 3500), ("dose\tmass\n3.500\t1.0", 3.5)]:
        Path("new.csv").write_text(content)
        expected = load("model.nc").predict_proba(pd.DataFrame({"dose": [dose], "mass": 1}))[:, 0]
        np.testing.assert_allclose(predictions(run, "new.csv")["p_ill"], expected)


def test_points_among_whole_numbers_are_settled_by_the_file_or_refused(table, run, refused):
    counts = table.assign(dose=["948", "1.069"] * 30)
    counts.assign(mass=1).to_csv("data.csv", index=False, sep="\t")
    assert "'1.069' in line 3 is ambiguous" in refused(FIT)
    run(FIT + " --ignore dose")
    run(FIT + " --decimal ,")
    assert load("model.nc").posterior_.encoder.columns[0].fill == (948 + 1069) / 2
    counts.to_csv("data.csv", index=False, sep="\t")
    run(FIT)
    assert load("model.nc").posterior_.encoder.columns[0].fill == (948 + 1.069) / 2


def test_other_spellings_of_a_label_or_category_are_one(table, run):
    table = table.replace({"ill": ">50K", "well": "<=50K"})
    table.loc[40:, "label"] += "."
    table.loc[40:, "town"] = table["town"].map(lambda name: unicodedata.normalize("NFD", name))
    table.to_csv("data.csv", index=False)
    run(FIT)
    model = load("model.nc")
    assert len(model.classes_) == 2
    assert len(model.posterior_.encoder.columns[2].levels) == 3


@pytest.mark.parametrize(("town", "label"), [("Total", ""), ("", ""), ("Summe", "ill")])
def test_a_last_row_of_totals_is_left_out(table, run, town, label):
    table.loc[60] = [table["dose"].sum().round(2), table["mass"].sum().round(2), town, label]
    table.to_csv("data.csv", index=False)
    output = run(FIT)
    assert "rows: 60" in output.out
    assert "line 62, which holds totals" in output.err
    assert "line 62, which seems to hold totals" in run("predict model.nc data.csv").err


def test_a_missing_header_and_an_unquoted_decimal_comma_are_named(table, run, refused):
    run(FIT)
    Path("new.csv").write_text("dose,mass,town\n1,5,2,Tromsø")
    assert "line 2: 4 cell(s), but the header has 3" in refused("predict model.nc new.csv")
    table.assign(dose=0, mass=0).to_csv("data.csv", index=False, header=False)
    assert "no header row" in refused(FIT)


def test_columns_that_are_mostly_empty_markers_are_still_numbers(table, run):
    run(FIT)
    Path("new.csv").write_text("dose;mass;town\nNA;1;Tromsø\nNA;1;Tromsø\n1,5;1;Tromsø")
    expected = load("model.nc").predict_proba(pd.DataFrame({"dose": [1.5], "mass": 1, "town": "Tromsø"}))[0, 0]
    assert predictions(run, "new.csv")["p_ill"][2] == pytest.approx(expected)


def test_quotes_in_a_file_with_tabs(tmp_path):
    texts, path = ['"Oh" she said', '"Call me', "plain", 'bye"'], tmp_path / "texts.tsv"
    path.write_text("label\ttext\n" + "".join(f"a\t{text}\n" for text in texts))
    assert read_table(path, ["label"])[0]["text"].tolist() == texts
    for written in (texts, [*texts, "two\nlines"]):
        pd.DataFrame({"label": "a", "text": written}).to_csv(path, sep="\t", index=False)
        assert read_table(path, ["label"])[0]["text"].tolist() == written


def test_a_row_that_spells_the_targets_name_twice_is_not_the_header(tmp_path):
    (path := tmp_path / "data.csv").write_text("age,smoker,y\n40,N,n\n54,Y,y\n")
    assert read_table(path, ["y"])[0].shape == (2, 3)


def test_parquets_own_types(table, run):
    ids = pd.array([2**60 + 1, None] * 30)
    table.assign(ref=ids, shape=b"\xff\x00").to_parquet("data.csv")
    run(FIT + " --ignore ref shape --categorical ref")
    assert run("predict model.nc data.csv --keep ref").out.splitlines()[1].startswith(f"{2**60 + 1},")
