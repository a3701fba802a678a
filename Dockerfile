FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/oarlock \
    && /opt/oarlock/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
COPY --from=build /opt/oarlock /opt/oarlock
ENV PATH=/opt/oarlock/bin:$PATH
# Training Operator's Deployment runs /manager, so it needs only a new image.
RUN printf '#!/bin/sh\nexec oarlock operator "$@"\n' > /manager && chmod 755 /manager
USER 65532:65532
ENTRYPOINT ["/manager"]
