"""Show that the paper's model can learn: a narrow copy fits 8 images, with the paper's losses alone.

These are training images, so the score says nothing of other ones. The measured side and the picture side
hold the same 8, drawn independently, and no loss pairs them.
"""

import argparse

import torch
from lightning.pytorch.callbacks import LambdaCallback

from deepphasecut.cli.train import parse
from deepphasecut.datamodules import Photos, UnpairedData, cache
from deepphasecut.module import DeepPhaseCut
from deepphasecut.training.cluster import make_trainer

NARROW = ["--model=paper", "--network.width=16", "--network.discriminator_width=16", "--batch.size=2"]


class EightImages(Photos):
    draw_image = UnpairedData.draw_image

    def setup(self, stage="fit"):
        super().setup(stage)
        eight = self.images["pictures"].spread(8)
        self.images, _ = cache.prepared(
            "eight", dict.fromkeys(self.images, self.splits.val[:1]), lambda *_: eight
        )


def report(_, module):
    names = ["val/psnr_aligned/G", "val/psnr_aligned/H"]
    names += [name for name in module.latest if name.startswith("gradient_share")]
    print(
        f"batch {module.batches}:",
        ", ".join(f"{name} {module.latest[name]:.2f}" for name in names),
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options are those of `deepphasecut train`."
    )
    config = parse([*NARROW, "--steps=1500", *parser.parse_known_args()[1]])
    data = EightImages(config)
    data.setup()
    torch.manual_seed(config.seed)
    trainer = make_trainer(config, [LambdaCallback(on_validation_end=report)], [])
    trainer.val_check_interval = config.steps // 5
    trainer.fit(DeepPhaseCut(config, data.constraint, data.shape), data)
