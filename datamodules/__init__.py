"""The data sets, by name."""

from deepphasecut.datamodules.base import UnpairedData
from deepphasecut.datamodules.fastmri import FastMRI
from deepphasecut.datamodules.photos import Photos

DATA_MODULES: dict[str, type[UnpairedData]] = {"photos": Photos, "fastmri": FastMRI}
