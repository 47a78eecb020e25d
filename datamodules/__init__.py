"""The data sets, by name."""

from deepphasecut.datamodules.base import UnpairedData
from deepphasecut.datamodules.beads import Beads
from deepphasecut.datamodules.celeba import CelebA
from deepphasecut.datamodules.crystals import Crystals
from deepphasecut.datamodules.fastmri import FastMRI
from deepphasecut.datamodules.folder import Folder
from deepphasecut.datamodules.natural import Natural
from deepphasecut.datamodules.patterns import OwnReconstructions
from deepphasecut.datamodules.phantoms import Phantoms, Specimens
from deepphasecut.datamodules.photos import Photos

DATA_MODULES: dict[str, type[UnpairedData]] = {
    "photos": Photos,
    "celeba": CelebA,
    "natural": Natural,
    "fastmri": FastMRI,
    "beads": Beads,
    "crystals": Crystals,
    "phantoms": Phantoms,
    "specimens": Specimens,
    "folder": Folder,
    "patterns": OwnReconstructions,
}
