"""Selects the files and builds the writers for `edgesound analyze`."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from edgesound.analyze import analyzer_tables, batch
from edgesound.analyze.analyzer_hits import AnalyzerThreshold
from edgesound.analyze.context import AnalysisContext
from edgesound.analyze.indices_writer import IndicesWriter
from edgesound.analyze.options import (
    AnalyzeOptions,
    apply_options,
    describe_unused_options,
    is_species_list_used,
)
from edgesound.analyze.species_list import read_species_list
from edgesound.analyze.writers import FORMATS, ResultWriter
from edgesound.audio.scan import SkippedPath, scan_paths
from edgesound.common.atomic_output import check_outputs
from edgesound.common.console import print_table, stderr
from edgesound.common.errors import ConfigError
from edgesound.config.input_files import reject_recording_outputs
from edgesound.detect.classifier_set import INSTALL_SPECIES_MODEL_HINT, ClassifierSet
from edgesound.detect.indices import INDEX_NAMES

log = logging.getLogger(__name__)

ReportFactory = Callable[
    [TextIO, AnalysisContext, ClassifierSet, IndicesWriter, AnalyzerThreshold | None], ResultWriter
]
AnalyzeFiles = Callable[[Sequence[Path], AnalysisContext, Sequence[ResultWriter]], int]
ProjectUpdater = Callable[[AnalysisContext, ClassifierSet, Sequence[Path], AnalyzeFiles], int]


def run_analysis(
    base_context: AnalysisContext,
    options: AnalyzeOptions,
    open_output: Callable[[Path | None], AbstractContextManager[TextIO]],
    other_inputs: Sequence[Path] = (),
    create_report: ReportFactory | None = None,
    update_project: ProjectUpdater | None = None,
) -> int:
    """Return the number of files that failed. `options.report` requires `create_report`."""
    outputs = [options.output, options.report]
    reject_recording_outputs(outputs)
    context, analyzer_threshold = apply_options(base_context, options)
    scan = scan_paths(options.recordings)
    found = list(dict.fromkeys(scan.recordings))
    tables = (
        _ResultTables(found, context, options, analyzer_threshold) if analyzer_threshold else None
    )
    outputs += tables.paths if tables else []
    check_outputs(outputs, [*found, options.slist, *other_inputs])
    classifiers = context.load_classifiers()
    if options.slist and is_species_list_used(base_context, options):
        if not classifiers.species_classifier:
            raise ConfigError(
                f"--slist needs BirdNET. {INSTALL_SPECIES_MODEL_HINT.format(context.models_dir)}"
            )
        context = replace(
            context, species=read_species_list(options.slist, classifiers.species_classifier)
        )
    has_species = bool(classifiers.species_classifier)
    for notice in describe_unused_options(base_context, options, has_species=has_species):
        log.warning("%s", notice)
    _log_skipped_paths(scan.skipped, outputs)

    def analyze_files(
        files: Sequence[Path], context: AnalysisContext, writers: Sequence[ResultWriter]
    ) -> int:
        return batch.analyze_files(
            files,
            classifiers,
            context,
            writers,
            analyzer_threshold=analyzer_threshold,
            workers=options.workers or batch.get_default_worker_count(files),
            scheduler=options.scheduler,
            output=options.output,
        )

    if update_project:
        return update_project(context, classifiers, found, analyze_files)
    files = context.select_site_files(found)
    error_count = len(found) - len(files)
    with ExitStack() as stack:
        stream, writers = None, list[ResultWriter]()
        if tables:
            files = tables.select_pending_files(files)
            writers += map(stack.enter_context, tables.writers)
        else:
            stream = stack.enter_context(open_output(options.output))
            if writer_type := FORMATS.get(options.table):
                writers.append(writer_type(stream, has_many_files=len(files) > 1))
        indices_writer = IndicesWriter(
            stream if options.table == "indices" else None, options.classes, has_species=has_species
        )
        writers += [indices_writer] * context.settings.indices
        if options.report:
            assert create_report
            report_stream = stack.enter_context(open_output(options.report))
            writers.append(
                create_report(
                    report_stream, context, classifiers, indices_writer, analyzer_threshold
                )
            )
        error_count += analyze_files(files, context, writers)
    if context.settings.indices and classifiers.species_classifier:
        title = "Pearson's r with species richness"
        print_table(
            title, ["", "minutes", *INDEX_NAMES], indices_writer.compute_correlations(), stderr.file
        )
    return error_count


def _log_skipped_paths(skipped: Sequence[SkippedPath], outputs: Sequence[Path | None]) -> None:
    """Name each path, by reason and directory. This command's own outputs are left out."""
    own_paths = {path.absolute() for path in outputs if path}
    names: dict[tuple[str, Path], list[str]] = defaultdict(list)
    for path, reason in skipped:
        if path.absolute() not in own_paths:
            names[reason, path.parent].append(path.name)
    for (reason, directory), group in names.items():
        log.warning("Skipped %d in %s (%s): %s", len(group), directory, reason, ", ".join(group))


class _ResultTables:
    """The result files of `--rtype`."""

    def __init__(
        self,
        files: Sequence[Path],
        context: AnalysisContext,
        options: AnalyzeOptions,
        threshold: AnalyzerThreshold,
    ) -> None:
        self._options = options
        self._stems = analyzer_tables.build_result_stems(files, options.recordings, options.output)
        self._kinds = kinds = list(dict.fromkeys(options.rtypes))
        settings = analyzer_tables.TableSettings(
            context.week, options.overlap or 0.0, options.sensitivity, threshold.band_hz
        )
        directory = options.output or analyzer_tables.find_common_directory(options.recordings)
        combined = [
            analyzer_tables.CombinedTableWriter(kind, directory, settings)
            for kind in kinds * options.combine_results
        ]
        separate = [analyzer_tables.AnalyzerTableWriter(k, self._stems, settings) for k in kinds]
        self.writers = [*separate, *combined]
        self.paths = [writer.path for writer in combined]
        for stem in self._stems.values():
            self.paths += [analyzer_tables.get_result_path(stem, kind) for kind in kinds]

    def select_pending_files(self, files: list[Path]) -> list[Path]:
        if not self._options.skip_existing_results or self._options.combine_results:
            return files
        pending = [
            path
            for path in files
            if not all(
                analyzer_tables.has_complete_result(self._stems[path], k) for k in self._kinds
            )
        ]
        log.info("Skipped %d files whose results exist.", len(files) - len(pending))
        return pending
