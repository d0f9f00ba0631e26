"""Model descriptions: the names, types, sizes, shapes and gears of a loaded model."""

import secrets
from dataclasses import dataclass, field

from .._core import codes
from .._core.checks import AclError
from .._core.machine import machine
from .._core.model import Model, Port
from .entry import call, require
from .loading import loaded_model

LONGEST_NAME = 127


@dataclass
class ModelDesc:
    noun = "model description"

    model: Model | None = None
    aliases: dict[str, str] = field(default_factory=dict)  # by the name that is too long


@call(bare=0, needs_init=False)
def create_desc():
    return machine.add(ModelDesc())


@call(needs_init=False)
def destroy_desc(desc: int):
    machine.get(desc, ModelDesc)
    del machine.handles[desc]


@call()
def get_desc(desc: int, model_id: int):
    target = machine.get(desc, ModelDesc)
    target.model = loaded_model(model_id)
    target.aliases = _aliases(target.model)


@call(bare=0)
def get_num_inputs(desc: int):
    return len(_model(desc).all_inputs)


@call(bare=0)
def get_num_outputs(desc: int):
    return len(_model(desc).outputs)


@call(bare=0)
def get_input_size_by_index(desc: int, index: int):
    return _input(desc, index).size


@call(bare=0)
def get_output_size_by_index(desc: int, index: int):
    return _output(desc, index).size


@call(bare="")
def get_input_name_by_index(desc: int, index: int):
    return _input(desc, index).name


@call(bare="")
def get_output_name_by_index(desc: int, index: int):
    return _output(desc, index).name


@call(bare=-1)
def get_input_data_type(desc: int, index: int):
    return codes.DTYPE_NUMBERS[_input(desc, index).dtype]


@call(bare=-1)
def get_output_data_type(desc: int, index: int):
    return codes.DTYPE_NUMBERS[_output(desc, index).dtype]


@call(bare=-1)
def get_input_format(desc: int, index: int):
    return codes.FORMATS[_input(desc, index).format]


@call(bare=-1)
def get_output_format(desc: int, index: int):
    return codes.FORMATS[_output(desc, index).format]


@call({})
def get_input_dims(desc: int, index: int):
    return _port_dims(desc, _input(desc, index))


@call({})
def get_output_dims(desc: int, index: int):
    return _port_dims(desc, _output(desc, index))


@call({})
def get_cur_output_dims(desc: int, index: int):
    """For the gear that was set last on this model id, whichever has run."""
    port, model = _output(desc, index), loaded_model(_model(desc).number)
    if model.mode == "range":
        raise AclError(codes.API_NOT_SUPPORT, "a shape-range model has no current gear")
    gear = model.current_gear
    return _port_dims(desc, port, gear.outputs[index] if gear else None)


@call(bare=0)
def get_tensor_real_name(desc: int, name: str):
    if not desc:
        return 0
    names = {port.name: port.name for port in _model(desc).all_inputs + _model(desc).outputs}
    names |= {alias: real for real, alias in machine.get(desc, ModelDesc).aliases.items()}
    return names.get(name, 0)


@call(0)
def get_input_index_by_name(desc: int, name: str):
    return _index_of(name, _model(desc).all_inputs)


@call(0)
def get_output_index_by_name(desc: int, name: str):
    return _index_of(name, _model(desc).outputs)


@call(0)
def get_input_dynamic_gear_count(desc: int, index: int):
    return len(_gears(desc, "dims", index))


@call([])
def get_input_dynamic_dims(desc: int, index: int, count: int):
    gears = _gears(desc, "dims", index)
    require(count >= len(gears), f"the model has {len(gears)} gears, not {count}")
    return [_dims_dict("", gear.joined) for gear in gears]


@call({})
def get_dynamic_batch(desc: int):
    # No order is promised, so it is not the one that was given to atc.
    sizes = [gear.values[0] for gear in reversed(_gears(desc, "batch", -1))]
    return {"batchCount": len(sizes), "batch": sizes}


@call({})
def get_dynamic_hw(desc: int, index: int):
    sizes = [list(gear.values) for gear in _gears(desc, "image", index)]
    return {"hwCount": len(sizes), "hw": sizes}


def _model(desc: int) -> Model:
    model = machine.get(desc, ModelDesc).model
    require(model, "the description is empty: call get_desc")
    return model


def _input(desc: int, index: int) -> Port:
    return _port(_model(desc).all_inputs, index)


def _output(desc: int, index: int) -> Port:
    return _port(_model(desc).outputs, index)


def _port(ports: list[Port], index: int) -> Port:
    require(0 <= index < len(ports), "the model has no tensor at that index")
    return ports[index]


def _index_of(name: str, ports: list[Port]) -> int:
    names = [port.name for port in ports]
    if name not in names:  # no misuse: this is how a model without gears shows itself
        raise AclError(codes.INVALID_PARAM, f"the model has no tensor {name!r}")
    return names.index(name)


def _gears(desc: int, mode: str, index: int) -> list:
    model = _model(desc)
    require(index == -1, "the index must be -1")
    return list(model.gears.values()) if model.mode == mode else []


def _port_dims(desc: int, port: Port, dims: tuple | None = None) -> dict:
    name = machine.get(desc, ModelDesc).aliases.get(port.name, port.name)
    return _dims_dict(name, port.dims if dims is None else dims)


def _dims_dict(name: str, dims: tuple | list) -> dict:
    return {"name": name, "dimCount": len(dims), "dims": list(dims)}


def _aliases(model: Model) -> dict[str, str]:
    taken = {port.name for port in model.all_inputs + model.outputs}
    aliases = {}
    for side, ports in (("input", model.inputs), ("output", model.outputs)):
        for index, port in enumerate(ports):
            if len(port.name) > LONGEST_NAME:
                alias = f"acl_modelId_{model.number}_{side}_{index}"
                aliases[port.name] = f"{alias}_{secrets.token_hex(2)}" if alias in taken else alias
    return aliases
