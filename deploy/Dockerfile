# From the repository's root: docker build -f deploy/Dockerfile -t dfah-fleet .
# BASE is any image with Python 3.11 or newer as `python`, and its venv module.
ARG BASE=docker.io/library/python:3.11-slim

FROM ${BASE} AS build
RUN python -m venv /opt/dfah
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY protocol protocol
COPY storage storage
COPY tracing tracing
COPY worker worker
COPY coordinator coordinator
COPY dfah dfah
RUN /opt/dfah/bin/python -m pip install --no-cache-dir -c constraints.txt '.[openai]'

FROM ${BASE}
COPY --from=build /opt/dfah /opt/dfah
# The root may be read-only. Whatever is written goes to /tmp.
ENV PATH=/opt/dfah/bin:$PATH HOME=/tmp PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# A new volume that is mounted here gets this owner.
RUN install -d -o 10001 -g 10001 /store
# Agents' modules are found here.
WORKDIR /app
# A number, since the kubelet cannot check a name against runAsNonRoot.
USER 10001:10001
ENTRYPOINT ["dfah"]
CMD ["--help"]
