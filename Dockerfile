FROM python:3.14-slim-trixie AS build
ENV PIP_NO_CACHE_DIR=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
WORKDIR /src
COPY requirements.txt requirements-dev.txt ./
# pip would refuse CrewAI, whose metadata stops at Python 3.13.
RUN pip install -c requirements-dev.txt uv && uv venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH VIRTUAL_ENV=/opt/venv
RUN uv pip install -r requirements.txt
COPY . .
# Optional parts, such as "s3,a2a". The development lock pins their libraries.
ARG EXTRAS=""
RUN uv pip install -c requirements-dev.txt ".${EXTRAS:+[$EXTRAS]}"
# What a first start would download: the models, and Redis for a container on its own.
ENV HF_HOME=/opt/models XDG_CACHE_HOME=/opt/cache
RUN python -c "from knowledge.embedding.embedder import Embedder; Embedder().embed_texts(['ready'])" \
 && python -c "from knowledge.embedding.reranker import Reranker; Reranker()" \
 && python -c "from bot.storage.embedded_redis import find_or_install_redis_server; find_or_install_redis_server()" \
 && ln -s /opt/cache/deskcrew/redis/bin/redis-server /opt/venv/bin/redis-server

FROM python:3.14-slim-trixie
RUN useradd --uid 10001 --create-home deskcrew \
 && install -d -o deskcrew -m 700 /data \
 && install -d -m 755 /opt/cache /opt/cache/deskcrew
COPY --from=build /opt/venv /opt/venv
COPY --from=build /opt/cache/deskcrew/redis /opt/cache/deskcrew/redis
COPY --from=build --chown=10001 /opt/models /opt/models
ENV PATH=/opt/venv/bin:$PATH HF_HOME=/opt/models PYTHONUNBUFFERED=1 \
    DESKCREW_DATA_DIR=/data DESKCREW_HOST=0.0.0.0
USER 10001
WORKDIR /data
EXPOSE 8000
CMD ["deskcrew", "serve"]
