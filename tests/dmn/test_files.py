import re
from pathlib import Path

import pytest

from leafwork import dmn

TEXT = Path(__file__).with_name("discount.dmn").read_text(encoding="utf-8")
VERSION = "https://www.omg.org/spec/DMN/20191111/MODEL/"
SAVED = {
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.replace("UTF-8", "UTF-16").encode("utf-16"),
    "Windows-1252": TEXT.replace("UTF-8", "windows-1252").encode("cp1252"),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "prefix": re.sub(r"<(/?)(?=\w)", r"<\1d:", TEXT).replace("xmlns=", "xmlns:d=").encode(),
    "comment in a text": TEXT.replace("0.15", "0.<!-- raised -->15").encode(),
    "1.1": TEXT.replace(VERSION, "http://www.omg.org/spec/DMN/20151101/dmn.xsd")
    .replace("double", "feel:number")
    .encode(),
    "1.2": TEXT.replace(VERSION, "http://www.omg.org/spec/DMN/20180521/MODEL/").encode(),
    "1.4": TEXT.replace("20191111", "20211108").encode(),
    "1.5": TEXT.replace("20191111", "20230324").encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_model_gives_the_same_result_however_it_was_saved(way):
    assert dmn.load(SAVED[way]).evaluate("price", {"total": 200, "city": "Zürich"}) == 170


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        pytest.param(b"", "not well-formed", id="empty"),
        pytest.param(TEXT[:500].encode(), "not well-formed XML: .*line", id="cut short"),
        pytest.param(b"<a>" * 1000 + b"</a>" * 1000, "depth", id="deep"),
        pytest.param(b" " * (2**25 + 1), "larger than 32 MiB", id="large"),
        pytest.param(
            b'<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"/>', "not DMN", id="BPMN"
        ),
    ],
)
def test_what_is_not_dmn_is_refused_with_the_reason(content, problem):
    with pytest.raises(dmn.InvalidModel, match=f"^upload.dmn: .*{problem}"):
        dmn.load(content, filename="upload.dmn")


def test_an_external_entity_is_never_read(tmp_path, document):
    # Were it read, its broken XML would be the error.
    (tmp_path / "entity").write_text("<broken")
    doctype = f'<!DOCTYPE definitions [<!ENTITY e SYSTEM "{(tmp_path / "entity").as_uri()}">]>'
    with pytest.raises(dmn.InvalidModel, match="has a DOCTYPE"):
        dmn.load(doctype.encode() + document("<description>&e;</description>"))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(dmn.InvalidModel, match=r"gone\.dmn: No such file"):
        dmn.load(tmp_path / "gone.dmn")
