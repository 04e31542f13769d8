"""The base class of an equation: its settings are its fields, and its physics are its methods."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from rc_rl.config import Need, Quantity, Settings, structural
from rc_rl.config.settings import declared_by, named_code
from rc_rl.errors import UserError
from rc_rl.reservoirs.drive import hardware
from rc_rl.reservoirs.equation.tracing import traced
from rc_rl.reservoirs.simulated_settings import SimulatedSettings, half_width

MAX_SUBSTEPS = 4096


class Equation(SimulatedSettings):
    """A delay equation, in seconds. A subclass declares its settings, and has three methods.

    A field with a plain number as its default is a setting that may be swept within a batch,
    changed in `evaluate`, varied and drifted. One that is inherited just gets the new default.

    The methods are plain arithmetic on real or complex numbers, with the common functions of math,
    cmath or NumPy. They are called once, with values that record what is done with them.
    """

    is_shipped: ClassVar[bool] = False

    model: str | None = structural(
        None,
        "The equation, as module:Class.",
        is_code=True,
        needs=Need("reservoir.kind=equation", lambda own: not own.is_shipped),
    )
    substeps: int | None = hardware(
        None,
        "Runge–Kutta steps per node; null finds enough for 0.5% error.",
        within=(1, MAX_SUBSTEPS),
    )
    adc_range: float | None = hardware(
        None,
        "The ADC clips at ± this; null is 1.",
        within=(1e-30, 1e30),
        needs=Need("reservoir.adc_bits", lambda own: own.adc_bits is not None),
        quantity=Quantity("ADC range"),
    )
    drift_of: str | None = hardware(
        None,
        "The setting that drifts.",
        needs=Need("reservoir.drift_rate", lambda own: own.drift_rate != 0),
    )
    vary: Any = Settings()

    def start(self) -> Mapping[str, complex]:
        """Return each state variable's value at rest, and before. A complex one stays complex."""
        raise NotImplementedError

    def rates(self, now: Any, past: Callable[[Any], Any], u: Any) -> Mapping[str, Any]:
        """Return each variable's derivative by time.

        `now.x` is a variable, and `past(delay).x` its value that long ago. `u` is the node's level.
        Each call of `now.noise()` gives another white noise ξ, with ⟨ξ(t) ξ(t′)⟩ = δ(t − t′).
        """
        raise NotImplementedError

    def detected(self, now: Any) -> Any:
        """Return what the detector reads, which is the node's state at the end of its interval."""
        raise NotImplementedError

    def __init_subclass__(cls) -> None:
        inherited = {each.name: each for each in dataclasses.fields(cls)}
        kinds = cls.__annotations__ = dict(cls.__annotations__)
        for name, value in list(vars(cls).items()):
            is_plain = isinstance(value, int | float | str | tuple | None) and name[0] != "_"
            if is_plain and name in inherited:
                kinds[name] = inherited[name].type
                setattr(
                    cls, name, dataclasses.field(default=value, metadata=inherited[name].metadata)
                )
            elif is_plain and kinds.get(name, type(value)) in (float, "float"):
                kinds[name] = float
                setattr(cls, name, hardware(float(value), ""))
        known = {name: each.type for name, each in inherited.items()} | kinds
        own = [
            n for n, kind in known.items() if kind in (float, "float") and not hasattr(Equation, n)
        ]
        widths = {name: half_width(name) for name in own}
        names = {"__module__": cls.__module__, "__qualname__": f"{cls.__qualname__}.Variation"}
        group = type(
            "Variation",
            (Settings,),
            widths | names | {"__annotations__": dict.fromkeys(own, float)},
        )
        cls.Variation, cls.vary, kinds["vary"] = group, group(), group  # type: ignore[attr-defined]
        super().__init_subclass__()

    @classmethod
    def read(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Return those of the `model`, if one is named."""
        key, chosen = f"{prefix}model", cls
        if values.get(key) and not cls.is_shipped:
            chosen = named_code(
                key, declared_by(Equation)["model"].convert(key, values[key]), "my_module:MyRing"
            )
            if not (isinstance(chosen, type) and issubclass(chosen, Equation)):
                raise UserError(
                    f"{key}={values[key]} must be a subclass of rc_rl.reservoirs.Equation."
                )
            traced.cache_clear()  # its methods may read constants that a notebook has changed
        return super(Equation, chosen).read(values, prefix)

    def structure(self) -> tuple[object, ...]:
        """An `if` on a setting may give other arithmetic."""
        return *super().structure(), traced(self).program

    @property
    def changing(self) -> set[str]:
        """The settings that vary or drift."""
        varying = {name for name, width in self.vary.values().items() if width}
        return varying | ({self.drift_of} if self.drift_of and self.drift_rate else set())

    @property
    def adc_limit(self) -> float:
        return self.adc_range or 1.0
