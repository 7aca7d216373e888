# Adds an agent to the image. The context is the agent's folder:
#   docker build -f deploy/agent.Dockerfile -t my-agent examples/ready_agent
ARG BASE=dfah-fleet
FROM ${BASE}
COPY --chown=10001:10001 . /app
USER 0
RUN if [ -f requirements.txt ]; then pip install --no-cache-dir -r requirements.txt; fi
RUN if pip show --quiet dfah-bench 2>/dev/null; then \
      echo "dfah-bench overwrites the package dfah: remove it from requirements.txt" >&2; exit 1; fi
USER 10001:10001
