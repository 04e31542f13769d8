# The image needs no CUDA toolkit: torch's wheels bring their libraries, and the host its driver.
ARG BASE_IMAGE=debian:12.11-slim
FROM ${BASE_IMAGE}

# Triton builds its launcher at run time, with gcc and the Python headers.
# Debian drops superseded versions, so the release is pinned and not each package.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates gcc libc6-dev python3-dev python3-venv tini \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH

# PyPI's torch needs driver 580 or newer. For an older one, give the index of another build.
ARG TORCH_INDEX_URL=https://pypi.org/simple
# A certificate bundle in the base image, for a package proxy that needs one.
ARG PIP_CERT=/etc/ssl/certs/ca-certificates.crt
WORKDIR /opt/rc_rl
COPY constraints.txt ./
# Only torch itself comes from that index. Debian's pip 23.0 rejects some of the other packages
# there, whose names are spelt with an underscore, and the index lacks their pinned versions.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt --no-deps \
        --index-url "${TORCH_INDEX_URL}" torch \
    && pip install --no-cache-dir --constraint constraints.txt torch

# Dependencies get a layer of their own, so that a change to the source rebuilds in seconds.
COPY pyproject.toml ./
RUN python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*p['dependencies'], *p['optional-dependencies']['cluster'], sep='\n')" > requirements.txt \
    && pip install --no-cache-dir --constraint constraints.txt --requirement requirements.txt

COPY README.md LICENSE docker/entrypoint.sh ./
COPY conf conf
COPY hydra_plugins hydra_plugins
COPY rc_rl rc_rl
RUN pip install --no-cache-dir --no-deps . \
    && useradd --uid 1000 researcher \
    && mkdir -p /work/outputs \
    && chmod 1777 /work/outputs

ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /work
VOLUME /work/outputs
ENTRYPOINT ["tini", "-s", "--", "sh", "/opt/rc_rl/entrypoint.sh"]
CMD ["train", "num_seeds=16"]
