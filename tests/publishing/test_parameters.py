import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from halolib.errors import InputError
from halolib.publishing.parameters import Parameter, declared_parameters, read_settings


@pytest.mark.parametrize(
    ("default", "text", "value"),
    [
        (1.0, "1e14", 1e14),
        (1.0, "3", 3.0),
        (1, "1e3", 1000),
        (1, "010", 10),
        (1, "12345678901234567891", 12345678901234567891),
        (True, "false", False),
        (False, "Yes", True),
        ("a", "007", "007"),
        ("a", "no", "no"),
        ([1.0], "[1, 2e14]", [1.0, 2e14]),
        ([1, 2.5], "[3]", [3.0]),
        ((1, 2), "(3, 4)", (3, 4)),
        (["a"], "G09,12", ["G09", "12"]),
        ([[1.0]], "[[1], [2, 3]]", [[1.0], [2.0, 3.0]]),
        ([], "[1, 1e14, true, '2', x]", [1, 1e14, True, "2", "x"]),
        (
            {},
            "{z: no, ra: RA J2000, dec: '2', mag: inf}",
            {"z": "no", "ra": "RA J2000", "dec": "2", "mag": "inf"},
        ),
        ({}, "{0: a.txt}", {0: "a.txt"}),
        ({"pivot": 1.0}, '{"pivot": 2}', {"pivot": 2.0}),
    ],
)
def test_a_value_takes_the_type_of_the_default(tmp_path, default, text, value):
    parameter = Parameter("x", default, "")
    assert repr(parameter.parse(text)) == repr(value)
    if not isinstance(default, list | tuple) or text.startswith("["):
        (tmp_path / "p.yml").write_text(f"x: {text}")
        assert repr(parameter.parse(read_settings(tmp_path / "p.yml")["x"])) == repr(value)


@pytest.mark.parametrize(
    ("default", "text"),
    [
        (1, "2.5"),
        (1, "true"),
        (1, "inf"),
        (1.0, "nan"),
        (1.0, ""),
        (1.0, "__import__('os')"),
        (True, "2"),
        ([1.0], "[a]"),
        ([1.0], "[1"),
        ({}, "[1]"),
        ({}, "z=Z"),
        ({}, "{z:Z}"),
        ({}, "{[1]: 2}"),
        ({}, "# nothing"),
    ],
)
def test_a_value_of_another_type_is_refused(default, text):
    with pytest.raises(InputError, match="The parameter x"):
        Parameter("x", default, "").parse(text)


@pytest.mark.parametrize("text", ["- 1", "a: 1\na: 2", "a: [", "just words"])
def test_a_malformed_parameter_file_is_refused(tmp_path, text):
    (tmp_path / "p.yml").write_text(text)
    with pytest.raises(InputError, match="name: value"):
        read_settings(tmp_path / "p.yml")


@given(st.text() | st.floats(allow_nan=False, allow_infinity=False) | st.lists(st.integers()))
def test_any_value_survives_being_written_into_the_cell(value):
    parameter = Parameter("x", type(value)(), "a # meaning")
    parsed = parameter.parse(value if isinstance(value, str) else json.dumps(value))
    assert declared_parameters(parameter.line(parsed)) == {
        "x": Parameter("x", value, "a # meaning")
    }


@pytest.mark.parametrize("source", ["x = None", "x = 2 * 3", "import os", "x = y = 1"])
def test_a_parameters_cell_holds_only_literals(source):
    with pytest.raises(InputError, match="literals"):
        declared_parameters(source)
