"""How long a run is, how large its batches are, and how often it logs, saves and validates."""

import dataclasses
import numbers

from freqjax.errors import InputError

_COUNTS = {  # The least and the most that each may be.
    "steps": (1, None),
    "batch_size": (1, None),
    "accumulate": (1, None),
    "seed": (0, 2**31 - 1),
    "log_every": (1, None),
    "checkpoint_every": (1, None),
    "eval_every": (0, None),
    "patience": (0, None),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """Everything about a run except its task and its optimiser.

    Attributes:
        steps: Optimiser updates.
        batch_size: Examples for each update, over all devices.
        accumulate: Forward and backward passes that each update is split into.
        seed: Of the initial weights, and of the PRNG key that the loss gets.
        log_every: Steps between rows of the log.
        checkpoint_every: Steps between checkpoints. Each validation also saves one.
        eval_every: Steps between validations. With 0, only the last step is validated.
        profile_steps: The first and the last step of a profiler trace, or () for none.
        ema_decay: The decay of a moving average of the variables, which is then what is validated
            and what readers of a checkpoint get. 0 turns it off.
        patience: Training ends after this many validations in a row without a better score.
            0 turns that off.
    """

    steps: int = 1000
    batch_size: int = 16
    accumulate: int = 1
    seed: int = 0
    log_every: int = 50
    checkpoint_every: int = 1000
    eval_every: int = 1000
    profile_steps: tuple[int, ...] = ()
    ema_decay: float = 0.0
    patience: int = 0

    def __post_init__(self) -> None:
        """Refuses values that no run could use."""
        for name, (least, most) in _COUNTS.items():
            value = getattr(self, name)
            is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
            if not is_whole or value < least or (most and value > most):
                bounds = f"from {least} to {most}" if most else f"of at least {least}"
                raise InputError(f"{name} must be a whole number {bounds}, got {value!r}.")
            object.__setattr__(self, name, int(value))  # JSON has no NumPy integers.
        if not 0 <= self.ema_decay < 1:
            raise InputError(
                f"ema_decay must be at least 0 and below 1, got {self.ema_decay!r}. Try 0.999."
            )
        if self.patience and not self.eval_every:
            raise InputError(
                "patience counts validations, but with eval_every=0 only the last step is "
                "validated. Set eval_every, or patience=0."
            )

    def check_divides(self, devices: int) -> None:
        """Raises unless each of so many devices gets a whole number of examples in each pass."""
        unit = devices * self.accumulate
        if self.batch_size % unit:
            raise InputError(
                f"batch_size={self.batch_size} must be a multiple of {unit} ({devices} devices x "
                f"accumulate={self.accumulate}). Try {-(-self.batch_size // unit) * unit}."
            )

    def is_due(self, step: int, every: int) -> bool:
        """True at the last step, and at each multiple of `every` unless that is 0."""
        return step == self.steps or (every > 0 and step % every == 0)
