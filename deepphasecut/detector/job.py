"""Jobs: files in, and objects with their pages out."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from deepphasecut.detector.interruptions import Interruptions
from deepphasecut.detector.outcomes import Outcome, label
from deepphasecut.detector.output import Output, files_of
from deepphasecut.detector.phasing import Phased, phase
from deepphasecut.detector.preparation import prepare
from deepphasecut.detector.recordings import open_recording, sources_in
from deepphasecut.detector.settings import Settings
from deepphasecut.detector.setup import Setup
from deepphasecut.formats.recordings import paths_among
from deepphasecut.formats.series import FrameFiles
from deepphasecut.formats.writing import WRITERS
from deepphasecut.runtime.errors import InputError, WriteError, check_choice
from deepphasecut.runtime.files import claimed
from deepphasecut.runtime.progress import tracked

File = str | os.PathLike[str]
Source = Path | FrameFiles


def reconstruct_patterns(source: Any, **settings: Any) -> Iterator[Phased]:
    """Yield the object of each measured pattern in a file, a scan's files or an array, with its evidence.

    The keywords are the options of `deepphasecut reconstruct`: see `Settings`.
    """
    setup = Setup.of(Settings(**settings))
    with open_recording(source, setup.settings) as recording:
        name = str(recording.name)
        with _about(name):
            setup.check(recording.shape)
        for frame, exposure in enumerate(recording.exposures):
            with _about(label(name, frame if recording.count > 1 else None)):
                phased = phase(prepare(exposure, setup.settings), setup)
            yield phased


def reconstruct_files(
    files: File | Sequence[File],
    out: File,
    *,
    format: str | None = None,
    overwrite: bool = False,
    notify: Callable[[Outcome], None] = lambda _: None,
    **settings: Any,
) -> list[Outcome]:
    """Do what `deepphasecut reconstruct` does, and return what became of each pattern.

    A bad file or frame is an outcome with an `error`, and the job goes on. `notify` gets each at once.
    SIGTERM and SIGHUP raise `SystemExit`, once what is finished has been written.
    """
    paths = [Path(file).expanduser() for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    setup = Setup.of(Settings(**settings))
    given = paths_among(
        *(getattr(setup.settings, name) for name in ("mask", "dark", "flat", "support", "init", "spec"))
    )
    opened, inputs = sources_in(paths, setup.settings), given | paths_among(*paths)
    for source in opened:
        if isinstance(source, FrameFiles):
            with suppress(InputError):  # It is reported when the scan's turn comes.
                inputs |= paths_among(*source.numbered(given))
    outcomes: list[Outcome] = []

    def tell(outcome: Outcome) -> None:
        outcomes.append(outcome)
        notify(outcome)

    for target, sources in _targets(opened, out, format).items():
        try:
            with Interruptions() as interruptions, claimed(*files_of(target)), _spool(target) as spool:
                _check_free(target, inputs, overwrite)
                output = Output(target, spool, len(sources) > 1, overwrite)
                _fill(output, sources, setup, tell, interruptions)
        except InputError as error:
            tell(Outcome(str(sources[0]), error=str(error)))
    return outcomes


def _targets(paths: list[Source], out: File, format: str | None) -> dict[Path, list[Source]]:
    """Return the inputs of each output."""
    target = Path(out).expanduser()
    suffix = f".{(format or 'cxi').lstrip('.').lower()}"
    check_choice("--format", suffix, WRITERS)
    if target.suffix and not target.is_dir() and not os.fspath(out).endswith((os.sep, "/")):
        check_choice("suffix of --out", target.suffix.lower(), WRITERS)
        if format is not None and suffix != target.suffix.lower():
            raise InputError(f"--format is for a folder. The suffix of {target} already picks the format.")
        return {target: paths} if paths else {}
    stems = list(map(_stem, paths))
    uses = Counter(file.name.casefold() for stem in stems for file in files_of(Path(stem + suffix)))
    return {
        target / f"{f'{number}-' * (max(uses.values()) > 1)}{stem}{suffix}": [path]
        for number, (stem, path) in enumerate(zip(stems, paths, strict=True), start=1)
    }


def _stem(source: Source) -> str:
    path = source.given[0] if isinstance(source, FrameFiles) else source
    return (path.resolve().name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem) or "_"


def _check_free(target: Path, inputs: set[Path], overwrite: bool) -> None:
    for path in files_of(target):
        if path.resolve() in inputs or path.is_dir():
            raise InputError(
                f"{path} is an input or a folder, and is never written over. Choose another --out."
            )
        if os.path.lexists(path) and not overwrite:
            raise InputError(
                f"{path} exists, and is not written over. Choose another --out, or give --overwrite."
            )


def _fill(
    output: Output,
    sources: list[Source],
    setup: Setup,
    tell: Callable[[Outcome], None],
    interruptions: Interruptions,
) -> None:
    """Phase every pattern of the sources into one output. Whatever ends that, what is finished is written."""
    finished = False
    try:
        with interruptions.allowed():
            for source in sources:
                for outcome in _outcomes(source, setup, output, interruptions):
                    output.errors += [outcome.error] if outcome.error else []
                    tell(outcome)
            finished = True
    finally:
        output.write(setup.settings.recorded(), interrupted=not finished)


def _outcomes(
    source: Source, setup: Setup, output: Output, interruptions: Interruptions
) -> Iterator[Outcome]:
    name = str(source)
    try:
        with open_recording(source, setup.settings) as recording:
            with _about(name):
                setup.check(recording.shape)
                output.expect(recording.count, len(recording.shape))
            for number in tracked(range(recording.count), "Patterns"):
                exposure, frame = next(recording.exposures), number if recording.count > 1 else None
                try:
                    # Finished patterns must not wait for an unfinished one.
                    rescue = None if len(output) else partial(output.add_unfinished, name, frame)
                    phased = phase(prepare(exposure, setup.settings), setup, rescue)
                    with interruptions.held():
                        outcome = output.add(name, frame, phased)
                except InputError as error:
                    outcome = Outcome(name, frame, f"{label(name, frame)}: {error}")
                yield outcome
    except InputError as error:
        yield Outcome(name, error=str(error))


def _spool(target: Path) -> IO[bytes]:
    """Open a nameless file beside the output."""
    try:
        return tempfile.TemporaryFile(buffering=0, dir=target.parent)
    except OSError as error:
        raise WriteError.of(target, error) from error


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
