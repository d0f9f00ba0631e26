"""One or more Ascend cards as a device."""

from collections.abc import Sequence
from contextlib import ExitStack

from streamocr.stages.devices.ascend import atc, runtime
from streamocr.stages.devices.ascend.codes import AclError
from streamocr.stages.devices.ascend.description import Description
from streamocr.stages.devices.ascend.geared import GearedLane
from streamocr.stages.devices.ascend.ranged import OperatorLane, RangedLane
from streamocr.stages.devices.ascend.stream import Stream
from streamocr.stages.devices.protocol import DeviceOptions, Lane
from streamocr.stages.errors import SetupError
from streamocr.stages.models.model import Model

LANES_A_CARD = 2  # one copies while the other computes


class AscendDevice:
    """Given the chip's name, it converts models on a host that has no card."""

    accelerated = True

    def __init__(self, cards: Sequence[int], options: DeviceOptions) -> None:
        self._cards, self._options = cards, options
        self._cache = options.cache.absolute()
        # ATC documents no uint8 input that goes with gears on several axes.
        self.pixel_type = "uint8" if options.uint8_input else "float32"
        self.lanes = (options.streams or LANES_A_CARD) * len(cards)
        if not options.chip:
            self._check_cards()
        self._chip: str = options.chip or runtime.raw("get_soc_name")

    @property
    def description(self) -> str:
        return f"ascend:{','.join(map(str, self._cards))}, {self._chip}, {self.lanes} lanes"

    def convert(self, models: Sequence[Model]) -> list[Model]:
        converted = atc.converted(models, self._chip, self._options, self._cache)
        operators = [model.path for model in converted if model.operator]
        if operators and runtime.card_count():
            runtime.process.load_operators(operators[0].parents[1], operators)
        return converted

    def open_lane(self, model: Model, number: int) -> Lane:
        self._check_cards()
        card = self._cards[number % len(self._cards)]
        stream = Stream(card, None if model.operator else model.path, self._options.timeout)
        with ExitStack() as undo:
            undo.callback(stream.close)
            stream.open()
            lane = self._lane(stream, model)
            undo.pop_all()
        return lane

    def close(self) -> None:
        pass

    def _lane(self, stream: Stream, model: Model) -> Lane:
        if model.operator:
            return OperatorLane(stream, model, model.operator)
        description = Description(stream.memory, stream.model_id, model)
        if description.gears:
            return GearedLane(stream, description)
        return RangedLane(stream, model, description)

    def _check_cards(self) -> None:
        try:
            runtime.process.start()
            count = runtime.call("rt.get_device_count")
        except AclError as error:
            raise SetupError(f"CANN finds no Ascend card or no driver: {error}") from error
        if max(self._cards) >= count:
            raise SetupError(f"there is no ascend:{max(self._cards)}; CANN finds {count} cards")
