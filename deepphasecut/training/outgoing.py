"""The part of an offline job's W&B log that may leave the machine."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from deepphasecut.config import Config, WandbConfig
from deepphasecut.report.charts import SHEET, WORST
from deepphasecut.training.folder import CONFIG, stored_settings
from deepphasecut.training.offline import Record, records, write_records

_PICTURED = {SHEET, WORST.format(split="val"), WORST.format(split="test")}
_MEDIA, _IMAGES = "media/", "media/images/"


class Outgoing:
    """A log may hold more than its run's settings allow today, so W&B gets a copy without the rest."""

    def __init__(self, log: Path, folder: Path, asked: WandbConfig) -> None:
        """What is `asked` for now overrides what the job was asked for, and then the default decides."""
        self.log = log
        job, paths, artifacts = dict[str, Any](), list[str](), []
        for record in records(log):
            job |= {item.key: json.loads(item.value_json) for item in record.run.config.update}
            paths += [file.path for file in record.files.files]
            if record.HasField("artifact"):
                artifacts.append(record.artifact)
                paths += [entry.path for entry in record.artifact.manifest.contents]
        self.is_empty = not job
        config = _settings(job, folder, asked)
        self.withholds_pictures = not config.sends_pictures and any(p.startswith(_IMAGES) for p in paths)
        self.withholds_weights = not config.sends_weights and any(one.type == "model" for one in artifacts)
        self.staged = [
            Path(entry.local_path)
            for artifact in artifacts
            if self._may_go(artifact.type)
            for entry in artifact.manifest.contents
        ]
        """Its tables and weights, which wait in W&B's data folder."""

    def copy_to(self, parent: Path) -> Path:
        """Write the copy and the files that it names, in a folder named like the job's. Return its log."""
        job, copy = self.log.parent, parent / self.log.parent.name / self.log.name
        (copy.parent / "files").mkdir(parents=True)
        write_records(copy, self._records())
        if not self.withholds_pictures and (job / "files" / _MEDIA).is_dir():
            shutil.copytree(job / "files" / _MEDIA, copy.parent / "files" / _MEDIA)
        copy_progress(self.log, copy)
        return copy

    def _may_go(self, artifact_type: str) -> bool:
        """A table's rows hold pictures wherever the job has any."""
        return not (self.withholds_weights if artifact_type == "model" else self.withholds_pictures)

    def _records(self) -> Iterator[Record]:
        for record in records(self.log):
            match record.WhichOneof("record_type"):
                case "run":
                    record.run.ClearField("host")
                case "stats":
                    record.stats.ClearField("sample")  # The same readings again, with the host's name.
                case "environment":
                    continue
                case "artifact" if not self._may_go(record.artifact.type):
                    continue
                case "files":  # All but the media are about the machine, as its list of packages is.
                    media = all(file.path.startswith(_MEDIA) for file in record.files.files)
                    if self.withholds_pictures or not media:
                        continue
                case "history" | "summary" if self.withholds_pictures:
                    items = record.history.item or record.summary.update
                    for place in reversed(range(len(items))):
                        if _PICTURED & {items[place].key, *items[place].nested_key}:
                            del items[place]
            yield record


def copy_progress(log: Path, other: Path) -> None:
    """W&B notes beside a log where its upload began, and that it has ended."""
    for note in log.parent.glob("*.wandb.sync*"):
        shutil.copyfile(note, other.with_name(note.name))


def _settings(job: dict[str, Any], folder: Path, asked: WandbConfig) -> Config:
    """Return what decides on pictures and weights. A log names no path, so those are the run folder's."""
    stored = stored_settings(folder) if (folder / CONFIG).exists() else {}
    then = job.get("wandb", {})
    return Config(
        data=job.get("data", "folder"),
        simulated=job.get("simulated", False),
        data_dir=stored.get("data_dir", ""),
        measurements=stored.get("measurements", ""),
        wandb=WandbConfig(
            pictures=then.get("pictures") if asked.pictures is None else asked.pictures,
            weights=then.get("weights") if asked.weights is None else asked.weights,
        ),
    )
