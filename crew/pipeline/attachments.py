"""Converts the conversation's uploads into evidence for one request."""

import base64
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field

from crew.llm.prompts import wrap_untrusted_text
from crew.masking import strip_placeholder_numbers
from crew.outcomes import Evidence
from crew.pipeline.context import RequestContext
from crew.pipeline.evidence import build_citation
from crew.request import IMAGE_TYPES, MAX_IMAGE_BASE64_CHARACTERS, NO_MODEL_FOR_IMAGES, Upload
from crew.tools.tool import ToolArgumentsError
from knowledge.documents import Block, Document
from knowledge.indexing.chunking import Chunk, chunk_document
from knowledge.results import Passage, Quotation
from knowledge.search.structure import is_table
from knowledge.search.unindexed import (
    MAX_EMBEDDED_PASSAGES,
    compute_subject_coverage,
    preselect_passages,
)

# Larger than an indexed passage: chunks are masked separately, and a secret may span many lines.
TARGET_CHUNK_CHARACTERS = 2000
MAX_READ_CHARACTERS = 12_000
LABEL_OVERHEAD_CHARACTERS = 100
MIN_RANKED_PASSAGES = 8
MAX_IMAGES = 4
MAX_IMAGE_PIXELS = 8000


class ReadUpload(BaseModel):
    name: str
    words: str = Field(default="", description="Gives the parts that best match these words.")
    first_part: int = Field(default=1, ge=1, description="Without words, reads on from here.")


class Attachments:
    def __init__(self, context: RequestContext) -> None:
        self._context = context
        self._readable = [upload for upload in context.request.uploads if not upload.error]
        self._selected_images: list[Upload] = []

    def format_file_list(self) -> str:
        names = [
            upload.name
            for upload in self._readable
            if upload.name not in self._context.unread_uploads
        ]
        return (
            wrap_untrusted_text("attachments", self._context.masker.mask_text("\n".join(names)))
            if names
            else ""
        )

    def select_image_blocks(self) -> list[Any]:
        """Return content blocks for the newest valid images, and record the others as unread."""
        for upload in reversed(self._readable):
            if upload.image_base64:
                if reason := self._get_rejection_reason(upload):
                    self._context.unread_uploads[upload.name] = reason
                else:
                    self._selected_images.insert(0, upload)
        sources = [
            {"media_type": _detect_image_type(u), "data": u.image_base64}
            for u in self._selected_images
        ]
        return [{"type": "image", "source": {"type": "base64", **source}} for source in sources]

    def record_transcript(self, text: str) -> str:
        """Add the images' transcript `text` to the evidence, and return it masked."""
        context, names = self._context, [upload.name for upload in self._selected_images]
        if not text or text.startswith("UNREADABLE"):
            context.unread_uploads |= dict.fromkeys(names, "the model could not make it out.")
            return ""
        text = context.masker.mask_text(text)
        context.evidence.add_entry(
            kind="upload", source=context.masker.mask_text(", ".join(names)), text=text
        )
        context.images_read.update(names)
        return text

    def add_initial_evidence(self, transcript: str) -> None:
        """Add passages for `transcript`, and each file's first and best chunks. Blocking."""
        context = self._context
        if transcript:
            context.add_passages(
                context.search_documents(f"{context.question} {transcript[:500]}").passages
            )
        for name, chunks in self._chunks.items():
            budget = MAX_READ_CHARACTERS // len(self._chunks)
            order: Iterable[int] = range(len(chunks))
            if sum(len(chunk.text) + LABEL_OVERHEAD_CHARACTERS for chunk in chunks) > budget:
                best_index, *others = self._rank_chunks(name, context.question)
                order = dict.fromkeys([best_index, 0, *others])
            self._add_chunks_as_evidence(name, order, budget)

    def read_upload(self, arguments: ReadUpload) -> list[Evidence]:
        """Add the requested chunks of one upload to the evidence. Blocking."""
        name = self._context.masker.unmask_text(arguments.name)
        if name not in self._chunks:
            raise ToolArgumentsError(f"The files are: {', '.join(self._chunks) or 'none'}.")
        chunks = self._chunks[name]
        order = range(arguments.first_part - 1, len(chunks))
        best_match = self._rank_chunks(name, arguments.words) if arguments.words else list(order)
        return self._add_chunks_as_evidence(name, best_match, MAX_READ_CHARACTERS)

    def extract_quotations(self, question: str) -> list[tuple[Quotation, Evidence]]:
        """Return the masked excerpts that answer `question`, with their citations. Blocking."""
        context, passages = self._context, self._list_passages()
        if not passages:
            return []
        quotations = context.services.knowledge_base.quote_unindexed_passages(
            context.masker.unmask_text(question), passages, context.history
        )
        return [masked for each in quotations if (masked := self._mask_quotation(each))[0].text]

    def has_matching_sentence(self) -> bool:
        """Return whether a file's sentence or row has half of the question's terms. Blocking."""
        question, passages = self._context.question, self._list_passages()
        return any(
            compute_subject_coverage(question, passages[index]) >= 0.5
            for index in preselect_passages(question, passages)
        )

    def record_unread_images(self) -> None:
        for upload in self._readable:
            if upload.image_base64 and upload.name not in self._context.images_read:
                self._context.unread_uploads.setdefault(upload.name, NO_MODEL_FOR_IMAGES)

    @cached_property
    def _chunks(self) -> dict[str, list[Chunk]]:
        return {
            u.name: chunk_document(u.document, target_characters=TARGET_CHUNK_CHARACTERS)
            for u in self._readable
            if u.document
        }

    @cached_property
    def _passages(self) -> dict[str, list[Passage]]:
        titles = {u.name: u.document.title for u in self._readable if u.document}
        return {
            name: [
                passage
                for index, chunk in enumerate(chunks)
                for passage in _split_part(name, titles[name], index, chunk)
            ]
            for name, chunks in self._chunks.items()
        }

    def _list_passages(self) -> list[Passage]:
        return [passage for passages in self._passages.values() for passage in passages]

    def _rank_chunks(self, name: str, query: str) -> list[int]:
        """Return all chunk indexes of the file `name`, ordered by their best passage."""
        ranked = self._context.services.knowledge_base.rank_unindexed_passages(
            self._context.masker.unmask_text(query),
            self._passages[name],
            max(MIN_RANKED_PASSAGES, MAX_EMBEDDED_PASSAGES // len(self._chunks)),
        )
        return list(dict.fromkeys([*map(_get_part_index, ranked), *range(len(self._chunks[name]))]))

    def _mask_quotation(self, quotation: Quotation) -> tuple[Quotation, Evidence]:
        passage, mask = quotation.passage, self._context.masker.mask_text
        index = _get_part_index(passage)
        nearby_chunks = self._chunks[passage.source][max(0, index - 2) : index + 3]
        masked_context = mask("\n".join(chunk.text for chunk in nearby_chunks))

        def mask_excerpt(text: str) -> str:
            # A fragment of a multi-line secret is recognized only in its context.
            lines = mask(text).split("\n")
            return "\n".join(line for line in lines if line.strip(" …") in masked_context)

        evidence = Evidence(
            number=0,
            kind="upload",
            source=mask(passage.source),
            location=mask(passage.location),
            text=mask_excerpt(passage.text),
        )
        text = strip_placeholder_numbers(mask_excerpt(quotation.text))
        return quotation.model_copy(update={"text": text}), build_citation(evidence, 0)

    def _add_chunks_as_evidence(
        self, name: str, candidates: Iterable[int], remaining_characters: int
    ) -> list[Evidence]:
        """Add the `candidates` that fit `remaining_characters`, at least one, in document order."""
        chunks, mask = self._chunks[name], self._context.masker.mask_text
        indexes: list[int] = []
        for index in candidates:
            remaining_characters -= len(chunks[index].text) + LABEL_OVERHEAD_CHARACTERS
            if indexes and remaining_characters < 0:
                break
            indexes.append(index)
        return [
            self._context.evidence.add_entry(
                kind="upload",
                source=mask(name),
                location=mask(f"{chunks[i].location} (part {i + 1} of {len(chunks)})".strip()),
                text=mask(chunks[i].text),
            )
            for i in sorted(indexes)
        ]

    def _get_rejection_reason(self, image: Upload) -> str | None:
        if not self._context.services.model.can_read_images:
            return NO_MODEL_FOR_IMAGES
        if not (media_type := _detect_image_type(image)):
            return "only PNG, JPEG, GIF and WebP images can be read."
        # Only a PNG, such as a full-page screenshot, gets this large within the size limit.
        if media_type == "image/png" and _read_png_max_dimension(image) > MAX_IMAGE_PIXELS:
            return f"an image can be {MAX_IMAGE_PIXELS:,} pixels long at most. Please crop it."
        if len(image.image_base64 or "") > MAX_IMAGE_BASE64_CHARACTERS:
            return "images can be 3.75 MB at most."
        if len(self._selected_images) == MAX_IMAGES:
            return f"only the newest {MAX_IMAGES} images are read."
        return None


def _detect_image_type(image: Upload) -> str | None:
    """Use the magic bytes: the API rejects a wrong type, which platforms often declare."""
    encoded = image.image_base64 or ""
    return next(
        (media_type for media_type, prefix in IMAGE_TYPES.items() if encoded.startswith(prefix)),
        None,
    )


def _read_png_max_dimension(image: Upload) -> int:
    header = base64.b64decode((image.image_base64 or "")[:32])
    return max(int.from_bytes(header[16:20]), int.from_bytes(header[20:24]))


def _split_part(name: str, title: str, part_index: int, part: Chunk) -> list[Passage]:
    """Split `part` into passages of the size that documents are indexed in."""
    header, _, rows = part.text.partition("\n")
    blocks = (
        (Block(kind="table", table_header=header, text=rows),)
        if is_table(part.text)
        else (Block(text=part.text),)
    )
    return [
        Passage(
            id=f"{part_index}-{index}-{name}",
            collection="",
            source=name,
            title=title,
            location=part.location,
            text=chunk.text,
        )
        for index, chunk in enumerate(chunk_document(Document(title=title, blocks=blocks)))
    ]


def _get_part_index(passage: Passage) -> int:
    return int(passage.id.partition("-")[0])
