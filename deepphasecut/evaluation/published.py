"""What Cha, Lee, Jang and Ye report in their Tables 1 to 4: noiseless, unaligned, at 64×64."""

from typing import NamedTuple


class Figures(NamedTuple):
    psnr: float
    ssim: float
    seconds: float | None = None


class Published(NamedTuple):
    table: int
    data: str
    """What the paper tested on."""
    rows: dict[str, Figures]


MODEL = "model"
"""The row of the paper's own networks."""
TABLES = {
    "celeba": Published(
        1,
        "2,478 CelebA faces, after ten days of training on 199,000",
        {
            MODEL: Figures(27.119, 0.854, 0.048),
            "hio": Figures(19.573, 0.472, 1.852),
            "phasecut": Figures(25.362, 0.760, 1044.720),
            "prdeep": Figures(26.057, 0.738, 33.998),
            "on-red": Figures(19.796, 0.494, 2.732),
        },
    ),
    "fastmri": Published(
        2,
        "4,873 real fastMRI knee slices, after six days of training on 29,877",
        {
            MODEL: Figures(19.820, 0.399, 0.042),
            "hio": Figures(18.806, 0.301, 15.648),
            "phasecut": Figures(18.217, 0.395, 1390.480),
        },
    ),
    "beads": Published(
        3,
        "1,000 patches of its authors' own bead frames, which are private, after seven days of training",
        {
            MODEL: Figures(24.284, 0.748, 0.044),
            "hio": Figures(19.691, 0.433, 2.244),
            "phasecut": Figures(22.409, 0.686, 1045.812),
            "prdeep": Figures(23.849, 0.650, 39.592),
            # Table 4.
            "no-cycle": Figures(9.719, 0.098),
            "no-phasecut": Figures(21.513, 0.676),
            "no-adversarial": Figures(23.653, 0.741),
        },
    ),
}
