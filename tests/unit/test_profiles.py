"""Profile strings, scopes in the settings, and the choice of a gear for tensors and squares."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamocr import ConfigError, InputError, Pipeline
from streamocr.stages.shapes.gears import Gear, Gears, NearestGears, Wanted
from streamocr.stages.shapes.profiles import Profiles
from streamocr.stages.shapes.tensor_gears import Given, TensorGears
from streamocr.stages.shapes.tensors import Axis, TensorSpec, spelled

SQUARES = Profiles.parse("0:-1,-1,3", "480,480;960,960;1920,1920").picture_gears()


def declared(**ranks):
    return {name: TensorSpec("float32", (Axis(),) * rank) for name, rank in ranks.items()}


def test_the_example_of_a_scope_gives_three_squares():
    assert (Gear(1, 480, 480), Gear(1, 960, 960), Gear(1, 1920, 1920)) == SQUARES
    in_atcs_spelling = Profiles.parse("x:1,3,-1,-1", " 480,480; 960, 960;1920,1920;")
    assert in_atcs_spelling.picture_gears() == SQUARES


def test_positions_fill_in_ascending_order_and_names_as_written():
    model = declared(a=1, b=2)
    by_position = Profiles.parse("1:2,-1;0:-1", "5,7").signature(model)
    by_name = Profiles.parse("b:2,-1;a:-1", "5,7").signature(model)
    assert by_position.gears == [{"a": (5,), "b": (2, 7)}]
    assert by_name.gears == [{"a": (7,), "b": (2, 5)}]


def test_a_name_may_hold_colons_and_a_leading_one_may_be_left_out():
    model = {"image:0": declared(x=3)["x"]}
    assert Profiles.parse("image:0:-1,3", "4;8").signature(model).gears[1] == {"image:0": (1, 8, 3)}


@pytest.mark.parametrize(
    ("shape", "dims", "complaint"),
    [
        ("-1,-1,3", None, "not INPUT:DIM"),
        ("a:-1;a:-1", None, "twice"),
        ("a:-1;0:-1", None, "twice"),
        ("a:0", None, "'0' is not a length"),
        ("a:-2", None, "'-2' is not a length"),
        ("a:9~3", None, "empty"),
        ("a:1~9", "4;5", "has a range"),
        ("a:-1", "4;4", "profile twice"),
        ("a:-1", "4;5,6", "2 values for 1 axes"),
        ("a:-1", "4;-5", "'-5' is not a length"),
        ("a:-1", ";", "input_dims is empty"),
        ("a:-1", ";".join(map(str, range(1, 102))), "the most is 100"),
        ("a:-1,-1", "99999,99999", "elements"),
        ("2:-1", "4;5", "no input 2"),
        ("a:-1", "4;5", "leaves out 'b'"),
        ("a:1,1,1;b:1", None, "the model takes a:-1, not a:1,1,1"),
    ],
)
def test_a_wrong_string_is_refused_with_its_cause(shape, dims, complaint):
    with pytest.raises(ValueError, match=complaint):
        Profiles.parse(shape, dims).signature(declared(a=1, b=1))


@st.composite
def geared_inputs(draw):
    axes = st.lists(st.sampled_from([-1, -1, 1, 3]), min_size=1, max_size=3)
    inputs = draw(st.dictionaries(st.sampled_from("abc"), axes, min_size=1))
    next(iter(inputs.values()))[0] = -1
    count = sum(dims.count(-1) for dims in inputs.values())
    profile = st.tuples(*[st.integers(1, 9)] * count)
    return inputs, draw(st.lists(profile, min_size=1, max_size=6, unique=True))


def parsed(inputs, profiles):
    dims = ";".join(",".join(map(str, profile)) for profile in profiles)
    return Profiles.parse(spelled(inputs), dims)


@given(geared_inputs())
def test_each_profile_fills_exactly_the_marked_axes(case):
    inputs, profiles = case
    marks = [dim for dims in inputs.values() for dim in dims]
    for gear, profile in zip(parsed(*case).gears, profiles, strict=True):
        pairs = list(zip(marks, (dim for dims in gear.values() for dim in dims), strict=True))
        assert tuple(dim for mark, dim in pairs if mark == -1) == profile
        assert all(mark in (-1, dim) for mark, dim in pairs)


@given(geared_inputs(), st.data())
def test_tensors_get_the_smallest_gear_that_holds_them(case, data):
    model = declared(**{name: len(dims) for name, dims in case[0].items()})
    signature = parsed(*case).signature(model)
    wanted = {
        name: tuple(data.draw(st.integers(1, 9)) if a.dim < 0 else a.dim for a in spec.axes)
        for name, spec in signature.inputs.items()
    }
    gears = TensorGears(signature)
    holding = [
        gears.gear(tuple(gear.items()), 1)
        for gear in signature.gears
        if all(a <= b for name in gear for a, b in zip(wanted[name], gear[name], strict=True))
    ]
    request = tuple(Given(name, "float32", shape) for name, shape in wanted.items())
    if not holding:
        with pytest.raises(InputError, match="no gear holds"):
            gears.lay_out(request)
        return
    chosen = gears.gear(gears.lay_out(request).cell, 1)
    assert chosen in holding
    assert chosen.pixels == min(gear.pixels for gear in holding)


@given(*[st.text("0123-~,;: ax\N{SUPERSCRIPT TWO}\n", max_size=16)] * 2)
def test_any_text_parses_or_is_refused(shape, dims):
    for given_dims in (dims, None):
        with suppress(ValueError):
            profiles = Profiles.parse(shape, given_dims)
            assert Profiles.parse(spelled(profiles.inputs)).inputs == profiles.inputs
            assert min(map(min, profiles.picture_gears())) > 0


@given(st.integers(1, 9000), st.integers(1, 9000))
def test_the_nearest_square_is_chosen_and_never_overfilled(height, width):
    layout = NearestGears(SQUARES).lay_out(Wanted(height, width))
    side = 480 if max(height, width) <= 720 else 960 if max(height, width) <= 1440 else 1920
    assert layout.cell == (side, side)
    assert max(layout.size) == side
    assert layout.tiles == ((0, 0, *layout.size),)


@given(st.integers(1, 5000), st.integers(1, 5000))
def test_gears_that_are_no_grid_still_cover_a_picture(height, width):
    layout = Gears(SQUARES, overlap=128).lay_out(Wanted(height, width))
    assert Gear(1, *layout.cell) in SQUARES
    assert sum(tile.height * tile.width for tile in layout.tiles) >= height * width
    assert (len(layout.tiles) == 1) == (max(height, width) <= 1920)


@pytest.mark.parametrize(
    ("scopes", "complaint"),
    [
        ([{"index": 0}, {"index": 0}], "0 is used twice"),
        ([{"index": 0, "scopes": [{"index": 1}]}], "cannot be nested"),
        ([{"index": 2}], "own scopes are 0 and 1"),
        ([{"index": 0}, {"index": 1, "model": "m.onnx"}], "either every scope"),
        ([{"index": 0, "input_shape": "0:-1,-1,3", "input_dims": "480"}], "1 values for 2"),
        ([{"index": 0, "model": "m.onnx", "preprocess": "prepare"}], "FILE.py:NAME"),
    ],
)
def test_wrong_scopes_are_refused_before_anything_loads(scopes, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Pipeline(scopes=scopes)
