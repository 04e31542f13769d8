"""The settings of several loops: those that they share, and each one's own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from torch import nn

from rc_rl.config import Need, structural
from rc_rl.config.fields import Declaration
from rc_rl.config.keys import GROUPS, FrozenDict, own_name, prefixed, under
from rc_rl.config.settings import Part, declared_by
from rc_rl.errors import UserError
from rc_rl.reservoirs.base import Reservoir, ReservoirSettings
from rc_rl.reservoirs.kinds import reservoir_part

MAX_LOOPS = 16


class LoopsSettings(ReservoirSettings):
    """`reservoir.NAME.kappa` is one loop's, and `reservoir.kappa` that of each loop with none."""

    loops: tuple[str, ...] = structural(
        ("first", "second"), "Their names. Set each as reservoir.NAME.kappa, or .kind, and so on."
    )
    without_last_action: tuple[str, ...] = structural(
        (),
        "Parallel loops that get the observation alone, whatever env.last_action says.",
        needs=Need("reservoir.kind=parallel", lambda loops: loops.kind == "parallel"),
    )
    _parts: tuple[Part[Reservoir], ...] = ()
    _shared: FrozenDict = FrozenDict()  # the common values that some loop takes

    @classmethod
    def read(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        own = super().read(values, prefix)
        names = own.loops
        if not 1 <= len(set(names)) == len(names) <= MAX_LOOPS or not all(
            name.isidentifier() and name not in GROUPS and not hasattr(nn.ModuleDict, name)
            for name in names
        ):
            raise UserError(
                f"{prefix}loops=[{','.join(names)}] must be 1 to {MAX_LOOPS} different names, such "
                "as [slow,fast]."
            )
        if unknown := set(own.without_last_action) - set(names):
            raise UserError(
                f"{prefix}without_last_action names {min(unknown)}, which is not in {prefix}loops="
                f"[{','.join(names)}]. Give a list of those, or []."
            )
        common = {
            key: value
            for key, value in under(prefix, values).items()
            if key == own_name(key) and key not in declared_by(cls)
        }
        parts: list[Part[Reservoir]] = []
        shared: dict[str, Any] = {}
        for name in names:
            inner = f"{prefix}{name}."
            parts.append(reservoir_part(prefixed(inner, common) | dict(values), inner))
            if parts[-1].component.is_hardware:
                raise UserError(
                    f"{inner}kind: a bench cannot be one of several loops. Use {prefix}kind=bench."
                )
            taken = parts[-1].settings.values()
            for key in common.keys() & taken.keys():
                if values.get(inner + key, common[key]) == common[key]:
                    shared[key] = taken[key]
        return replace(own, _parts=tuple(parts), _shared=FrozenDict(sorted(shared.items())))

    def named_parts(self) -> list[tuple[str, Part[Reservoir]]]:
        return list(zip(self.loops, self._parts, strict=True))

    def _of_each_loop(self, method: str) -> dict[str, Any]:
        return {
            f"{name}.{key}": value
            for name, part in self.named_parts()
            for key, value in getattr(part.settings, method)().items()
        }

    def values(self) -> dict[str, Any]:
        return super().values() | self._shared | self._of_each_loop("values")

    def declarations(self) -> dict[str, Declaration]:
        inner = self._of_each_loop("declarations")
        shared = {
            key: replace(declared, search="")
            for path, declared in inner.items()
            if (key := path.partition(".")[2]) in self._shared
        }
        return declared_by(type(self)) | shared | inner

    def structure(self) -> tuple[object, ...]:
        inner = [(part.component, part.settings.structure()) for part in self._parts]
        return (*super().structure(), *inner)

    def unmet_needs(self) -> dict[str, str]:
        return super().unmet_needs() | self._of_each_loop("unmet_needs")
