# From the repository's root: docker build --file deploy/Dockerfile --tag orec-sim .
FROM python:3.14-slim-bookworm

# KubeRay's probes call wget, and PyBullet is compiled.
RUN apt-get update && apt-get install --yes --no-install-recommends wget g++
COPY . /opt/orec-sim
WORKDIR /opt/orec-sim
# Ray's job server and autoscaler need its `default` extra.
RUN python .ci/open3d_libraries.py \
    && pip install --no-cache-dir --constraint constraints.txt numpy setuptools \
    && pip install --no-cache-dir --constraint constraints.txt "$(python .ci/build_pybullet.py)" \
        . "ray[default]" \
    && rm -r ~/.cache

RUN useradd --create-home --uid 1000 researcher
USER 1000
WORKDIR /home/researcher
# A tiny study compiles the kernels, so that no new node has to.
RUN orec-sim run demo --views 5 --orderings 1 --workers 0 --out /tmp/first && rm -r /tmp/first
CMD ["orec-sim", "--help"]
