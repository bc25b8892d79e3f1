"""`deskcrew extract`."""

from pathlib import Path

import click

from knowledge.errors import KnowledgeError, UnreadableDocumentError
from knowledge.parsers.limits import MAX_FILE_BYTES
from knowledge.parsers.sandbox.pool import ParserPool


@click.command(name="extract")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def extract_text(file: Path) -> None:
    """Print a file's text as it would be indexed."""
    with file.open("rb") as stream, ParserPool(workers=1) as pool:
        try:
            document = pool.parse_document(file.name, stream.read(MAX_FILE_BYTES + 1))
        except UnreadableDocumentError as error:
            raise KnowledgeError(f"{file.name}: {error}") from error
    if document.skip_reason:
        click.echo(f"{file.name} is skipped: {document.skip_reason}", err=True)
        return
    click.echo(document.render_text())
    for warning in document.warnings:
        click.echo(f"Warning: {file.name}: {warning}", err=True)
