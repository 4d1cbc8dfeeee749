"""The options of the DKL-SVGP. Their defaults suit a CPU; `PAPER` gives Appendix A of the paper."""

from dataclasses import dataclass
from typing import Any

from scba import InputError
from surrogate.models.options import require_positive

_CHOICES = {
    "activation": ("silu", "relu"),
    "precision": ("float32", "float64"),
    "optimizer": ("soap", "adam"),
}
_MAY_BE_ZERO = (
    "harmonics",
    "weight_decay",
    "natural_delay",
    "natural_ramp",
    "noise_anneal",
    "warmup_steps",
    "mixture_freeze",
)


@dataclass(frozen=True)
class Config:
    """Sizes and training recipe. An epoch visits as many (x, ω) pairs as the training set holds.

    Attributes
    ----------
    log_floor
        ε in the target log(A + ε).
    pooled_scale
        Divide the targets by one deviation for all energies, not by each energy's own.
    width, features
        The width of h_x and h_ω, and the dimension d of the feature space.
    activation, input_gain
        ``silu`` or ``relu``, and a factor on the starting weights of the first layer of h_x.
    harmonics, frequencies
        The numbers of fixed and of learned frequencies in the Fourier trunk.
    mixtures, inducing
        The number Q of spectral mixtures, and M of inducing points.
    precision
        ``float32`` or ``float64``, for the network and all that is computed for each pair.
    jitter, retry_jitter
        Added to the kernel's diagonal: the first always, the second if a Cholesky fails.
    batch_spectra, batch_energies
        A batch holds all pairs of this many random spectra and energies, if there are as many.
    epochs
        None lets the length of training follow the size of the data.
    patience
        Stop after this many epochs without a better validation score, once q(u) is trained.
    optimizer
        ``soap``, whose rates fall linearly to zero, or ``adam``, whose rates stay constant.
    learning_rate, kernel_rate
        The rates of the network, and of the kernel, the inducing points and the noise.
    weight_decay, clip
        The network's weight decay, and the limit on its gradient's norm and on the noise's.
    natural_rate
        The size of the natural-gradient step on q(u). At 1 it is the closed form, and the
        validation score is the mean row-RMSE; below 1 the score is the negative ELBO.
    natural_delay, natural_ramp
        Epochs before that step starts, and epochs over which it then grows to its full size.
    noise_floor, noise_ceiling, final_noise_ceiling, noise_anneal
        Limits on the noise variance. The upper one falls over ``noise_anneal`` epochs.
    warmup_steps
        Steps at the start that train only the noise.
    mixture_freeze
        Epochs for which the spectral mixture is held fixed.
    """

    log_floor: float = 0.2
    pooled_scale: bool = True
    width: int = 192
    features: int = 16
    activation: str = "silu"
    input_gain: float = 3.0
    harmonics: int = 16
    frequencies: int = 8
    mixtures: int = 16
    inducing: int = 80
    precision: str = "float32"
    jitter: float = 1e-6
    retry_jitter: float = 5e-3
    batch_spectra: int = 384
    batch_energies: int = 32
    epochs: int | None = None
    patience: int | None = None
    optimizer: str = "soap"
    learning_rate: float = 2e-2
    kernel_rate: float = 5e-2
    weight_decay: float = 0.0
    clip: float = 1.0
    natural_rate: float = 1.0
    natural_delay: int = 0
    natural_ramp: int = 0
    noise_floor: float = 1e-5
    noise_ceiling: float = 0.25
    final_noise_ceiling: float = 0.25
    noise_anneal: int = 0
    warmup_steps: int = 0
    mixture_freeze: int = 0

    def __post_init__(self) -> None:
        require_positive(self, _MAY_BE_ZERO)
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be {' or '.join(choices)}; got {value!r}")
        if self.natural_rate > 1:
            raise InputError(f"natural_rate must be at most 1; got {self.natural_rate}")
        if self.epochs is not None and self.epochs <= self.natural_delay:
            raise InputError(
                f"q(u) is not trained in the first {self.natural_delay} epochs, so {self.epochs} "
                "would learn nothing; raise epochs, lower natural_delay, or set a time budget"
            )
        if self.noise_floor > min(self.noise_ceiling, self.final_noise_ceiling):
            raise InputError(f"noise_floor ({self.noise_floor}) must not exceed either ceiling")

    @property
    def closed_form(self) -> bool:
        """Whether q(u) is set to its optimum at every step."""
        return self.natural_rate == 1


PAPER: dict[str, Any] = {
    "log_floor": 1e-3,
    "pooled_scale": False,
    "width": 256,
    "features": 128,
    "activation": "relu",
    "input_gain": 1.0,
    "harmonics": 16,
    "frequencies": 8,
    "mixtures": 16,
    "inducing": 1536,
    "precision": "float64",
    "jitter": 1e-6,
    "retry_jitter": 5e-3,
    "batch_spectra": 256,
    "batch_energies": 64,
    "epochs": 300,
    "patience": 40,
    "optimizer": "adam",
    "learning_rate": 8e-4,
    "kernel_rate": 8e-4,
    "weight_decay": 1e-5,
    "clip": 1.0,
    "natural_rate": 2e-4,
    "natural_delay": 30,
    "natural_ramp": 30,
    "noise_floor": 1e-5,
    "noise_ceiling": 0.25,
    "final_noise_ceiling": 0.03,
    "noise_anneal": 35,
    "warmup_steps": 50,
    "mixture_freeze": 45,
}
