"""Routes for collections and documents. The knowledge base loads in a thread, on first use."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from adapters.markdown.pagination import sanitize_url
from bot.web.authentication import AdminCaller, Caller, DocumentCaller
from bot.web.dependencies import KnowledgeBaseLoaderDep, ReindexRequestsDep
from bot.web.errors import build_not_found_error
from bot.web.routes.parameters import Limit, Offset, SearchTerms
from knowledge.results import DocumentState, IndexProgress, IndexReport
from workers.indexing.requests import ReindexRequest

router = APIRouter(prefix="/collections", tags=["Documents"])


class CollectionState(BaseModel):
    name: str
    indexed_at: float | None
    report: IndexReport | None = Field(description="Of the latest reindex.")
    progress: IndexProgress | None = Field(description="Of a reindex that is running.")


class Documents(BaseModel):
    total: int
    documents: list[DocumentState]


class Size(BaseModel):
    documents: int = Field(description="Those that search can find.")
    indexing: bool = Field(description="A reindex runs or waits, so there may soon be more.")


class Section(BaseModel):
    location: str
    text: str


class DocumentText(BaseModel):
    title: str
    url: str | None
    passages: list[Section]


@router.get("")
async def list_collections(
    caller: AdminCaller, reindex_requests: ReindexRequestsDep
) -> list[CollectionState]:
    """Your collections, and how their indexing went."""
    records, progress = (
        await reindex_requests.get_last_reindexes(caller.policy.collections),
        await reindex_requests.get_progress(),
    )
    return [
        CollectionState(
            name=name,
            indexed_at=records[name].finished_at if name in records else None,
            report=records[name].report if name in records else None,
            progress=progress if progress and progress.collection == name else None,
        )
        for name in caller.collections
    ]


@router.get("/{collection}/documents")
async def list_documents(
    caller: AdminCaller,
    get_knowledge_base: KnowledgeBaseLoaderDep,
    collection: str,
    q: SearchTerms = "",
    limit: Limit = 100,
    offset: Offset = 0,
) -> Documents:
    """By name, with held removals and then unreadable documents first."""
    _require_collection_access(caller, collection)
    stored = await asyncio.to_thread(lambda: get_knowledge_base().list_documents(collection))
    words = q.casefold().split()
    matches = [
        document
        for document in stored
        if all(word in f"{document.name} {document.title}".casefold() for word in words)
    ]
    matches.sort(key=lambda document: (not document.held, document.error is None))
    return Documents(total=len(matches), documents=matches[offset : offset + limit])


@router.get("/{collection}/size")
async def read_size(
    caller: DocumentCaller,
    reindex_requests: ReindexRequestsDep,
    get_knowledge_base: KnowledgeBaseLoaderDep,
    collection: str,
) -> Size:
    """Whether there is anything to answer from."""
    _require_collection_access(caller, collection)
    indexing = await reindex_requests.get_oldest_due_request() is not None
    stored = await asyncio.to_thread(lambda: get_knowledge_base().list_documents(collection))
    return Size(documents=sum(document.passages > 0 for document in stored), indexing=indexing)


@router.get("/{collection}/document")
async def read_document(
    caller: DocumentCaller,
    get_knowledge_base: KnowledgeBaseLoaderDep,
    collection: str,
    name: Annotated[str, Query(max_length=4096)],
) -> DocumentText:
    """A document's passages in order, as they are indexed. `name` is a citation's `source`."""
    _require_collection_access(caller, collection)
    passages = await asyncio.to_thread(lambda: get_knowledge_base().list_passages(collection, name))
    if not passages:
        raise build_not_found_error("document")
    return DocumentText(
        title=passages[0].title,
        url=sanitize_url(passages[0].url),
        passages=[Section(location=passage.location, text=passage.text) for passage in passages],
    )


@router.post("/{collection}/reindex", name="reindex", status_code=202)
async def request_reindex(
    caller: AdminCaller,
    reindex_requests: ReindexRequestsDep,
    collection: str,
    confirm: Annotated[bool, Query(description="Also carry out held removals.")] = False,
) -> None:
    """Read the collection's sources again. `/api/collections` shows the progress."""
    _require_collection_access(caller, collection)
    # Separate ids, so that a plain reindex does not replace a waiting confirmation.
    request_id = f"console-confirm:{collection}" if confirm else f"console:{collection}"
    await reindex_requests.submit_request(
        ReindexRequest(id=request_id, collections=(collection,), confirmed=confirm)
    )


def _require_collection_access(caller: Caller, collection: str) -> None:
    if collection not in caller.collections:
        raise build_not_found_error("collection")
